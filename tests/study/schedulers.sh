#!/usr/bin/env bash
# Runs the cluster tests on real Grid Engine and Slurm: tests/study/schedulers.sh [sge] [slurm]
#
# Use a Debian machine that you can throw away, as root, with this project's environment active.
# It installs both schedulers, and rewrites Grid Engine's settings. Grid Engine obeys anyone who
# can reach it, so everything runs in a network namespace that has only the loopback interface.
set -euo pipefail
cd "$(dirname "$0")/../.."
systems=${*:-sge slurm}

if [[ -z ${IN_NAMESPACE:-} ]]; then
  if ! command -v sge_qmaster slurmd >/dev/null; then
    # Installing would otherwise start the daemons, outside the namespace.
    [[ -e /usr/sbin/policy-rc.d ]] || install <(printf '#!/bin/sh\nexit 101\n') /usr/sbin/policy-rc.d
    debconf-set-selections <<END
gridengine-common shared/gridengineconfig boolean true
gridengine-common shared/gridenginecell string default
gridengine-common shared/gridenginemaster string localhost
END
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends iproute2 \
      gridengine-master gridengine-exec gridengine-client slurmctld slurmd slurm-client munge
  fi
  namespace=rewardlab-$$
  ip netns add "$namespace"
  trap 'ip netns pids "$namespace" | xargs -r kill -9; ip netns delete "$namespace"' EXIT
  ip -n "$namespace" link set lo up
  ip -n "$namespace" addr add 127.0.0.2/8 dev lo  # Slurm resolves nothing with one address
  IN_NAMESPACE=1 ip netns exec "$namespace" bash tests/study/schedulers.sh $systems
  exit
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

with() {  # standard input, with the value of each key replaced
  local edits=()
  while (($#)); do edits+=(-e "s|^$1 .*|$1 $2|"); shift 2; done
  sed "${edits[@]}"
}

start_sge() {
  export SGE_ROOT=/var/lib/gridengine SGE_CELL=default
  echo "localhost $(hostname)" >$SGE_ROOT/default/common/host_aliases
  sge_qmaster
  for _ in {1..30}; do qconf -sh &>/dev/null && break; sleep 1; done
  qconf -as localhost || true
  qconf -sconf | grep -v '^#' |
    with min_uid 0 min_gid 0 mailer /bin/true load_report_time 00:00:05 >"$work/global"
  qconf -Mconf "$work/global"
  qconf -ssconf | with schedule_interval 0:0:2 >"$work/scheduler"
  qconf -Msconf "$work/scheduler"
  qconf -sq | with qname all.q hostlist localhost slots 2 pe_list NONE load_thresholds NONE >"$work/queue"
  qconf -Aq "$work/queue" || qconf -Mq "$work/queue"
  sge_execd
}

start_slurm() {
  local host
  host=$(hostname -s)
  export SLURM_CONF=$work/slurm.conf
  install -d -o munge "$work/munge"
  runuser -u munge -- munged -S "$work/munge/socket" --pid-file "$work/munge/pid" \
    --log-file "$work/munge/log" --seed-file "$work/munge/seed"
  echo CgroupPlugin=cgroup/v1 >"$work/cgroup.conf"
  cat >"$SLURM_CONF" <<END
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge/socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
  slurmctld
  slurmd
}

for system in $systems; do "start_$system"; done
REWARDLAB_TEST_SCHEDULERS=$systems pytest -n 0 tests/study/test_cluster.py -k RealSchedulers
