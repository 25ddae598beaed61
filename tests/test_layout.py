"""The package's public names, and its imports. `lint-imports` checks the layers."""

from graphlib import TopologicalSorter

import grimp

import rewardlab


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("rewardlab", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_dir_lists_the_public_names():
    assert [name for name in dir(rewardlab) if not name.startswith("_")] == rewardlab.__all__
    assert all(callable(getattr(rewardlab, name)) for name in rewardlab.__all__)
