//! Finds the threads that wait for each other.

use std::collections::BTreeMap;

use foldhash::HashSet;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, NodeFiltered, Reversed, Walker};

use super::awaited::{Awaited, AwaitedKind, Holder};

/// Threads that wait for each other. Each one's holder comes next, where there is only one.
#[derive(Debug, PartialEq, Eq)]
pub struct Cycle {
    pub threads: Vec<Holder>,
    /// Whether nothing that the threads wait for can happen. Otherwise a time-out, or a thread
    /// outside the cycle, may end it.
    pub is_deadlock: bool,
}

/// `waits` has the blocked threads, and `threads_of` gives all threads of a process. A process is
/// stuck if all its threads are, and a thread if all its holders are.
pub fn cycles(
    waits: &BTreeMap<Holder, &Awaited>,
    threads_of: impl Fn(u32) -> Vec<u32>,
) -> Vec<Cycle> {
    let mut graph = DiGraphMap::<Holder, ()>::new();
    for (&thread, awaited) in waits {
        graph.extend(awaited.holders.iter().map(|&holder| (thread, holder)));
    }
    let waiting = HashSet::from_iter(waits.keys().map(|thread| thread.pid));
    let processes = graph.nodes().filter(|it| it.tid.is_none() && waiting.contains(&it.pid));
    for process in Vec::from_iter(processes) {
        let threads = threads_of(process.pid).into_iter();
        graph.extend(threads.map(|tid| (process, Holder::thread(process.pid, tid))));
    }

    let is_free = |node: &Holder| {
        graph.neighbors(*node).next().is_none()
            || waits.get(node).is_some_and(|awaited| awaited.may_end_otherwise)
    };
    let mut search = Dfs::empty(&graph);
    search.stack.extend(graph.nodes().filter(is_free));
    let may_go_on = HashSet::from_iter(search.iter(Reversed(&graph)));

    let cycle_of = |component: Vec<Holder>| {
        let first = component.iter().copied().filter(|it| it.tid.is_some()).min()?;
        (component.len() > 1 || graph.contains_edge(first, first)).then_some(())?;
        let members = HashSet::from_iter(component);
        let is_deadlock = !may_go_on.contains(&first);
        let is_closed =
            members.iter().flat_map(|&it| graph.neighbors(it)).all(|it| members.contains(&it));
        let has_lock =
            members.iter().filter_map(|it| waits.get(it)).any(|it| it.kind == AwaitedKind::Lock);
        let has_several = members.iter().filter(|it| it.tid.is_some()).count() > 1;
        // Idle programs have cycles too: a thread reads its own pipe, or that of a worker which reads another.
        (is_deadlock || has_several && (has_lock || is_closed)).then_some(())?;
        let within = NodeFiltered::from_fn(&graph, |node| members.contains(&node));
        let threads = Dfs::new(&within, first).iter(&within).filter(|it| it.tid.is_some());
        Some(Cycle { threads: threads.collect(), is_deadlock })
    };
    let mut cycles = Vec::from_iter(kosaraju_scc(&graph).into_iter().filter_map(cycle_of));
    cycles.sort_by_key(|cycle| cycle.threads[0]);
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tens of a tid are its pid. Process 3 has two threads, and the others have one.
    fn thread(tid: u32) -> Holder {
        Holder::thread(tid / 10, tid)
    }

    fn held_by(holders: &[Holder]) -> Awaited {
        let (name, holders) = (String::new(), holders.to_vec());
        Awaited { kind: AwaitedKind::Lock, name, holders, may_end_otherwise: false }
    }

    fn found(waits: &[(u32, Awaited)]) -> Vec<(Vec<u32>, bool)> {
        let waits = waits.iter().map(|(tid, awaited)| (thread(*tid), awaited)).collect();
        let all = cycles(&waits, |pid| if pid == 3 { vec![30, 31] } else { vec![10 * pid] });
        let tids = |cycle: &Cycle| cycle.threads.iter().filter_map(|it| it.tid).collect();
        all.iter().map(|cycle| (tids(cycle), cycle.is_deadlock)).collect()
    }

    #[test]
    fn a_cycle_is_in_order_and_lacks_those_that_only_wait_for_it() {
        let waits = [(11, 13), (13, 12), (12, 11), (14, 11), (15, 16), (17, 17)];
        let waits = waits.map(|(waiter, holder)| (waiter, held_by(&[thread(holder)])));
        assert_eq!(found(&waits), [(vec![11, 13, 12], true), (vec![17], true)]);
    }

    #[test]
    fn a_time_out_ends_a_cycle() {
        let timed = Awaited { may_end_otherwise: true, ..held_by(&[thread(11)]) };
        assert_eq!(found(&[(11, held_by(&[thread(12)])), (12, timed)]), [(vec![11, 12], false)]);
    }

    #[test]
    fn an_idle_worker_and_its_parent_are_no_cycle() {
        let reads_from = |pid| Awaited {
            kind: AwaitedKind::Pipe,
            may_end_otherwise: true,
            ..held_by(&[Holder::process(pid)])
        };
        assert_eq!(found(&[(10, reads_from(3)), (30, reads_from(1)), (20, reads_from(2))]), []);
        assert_eq!(found(&[(10, reads_from(2)), (20, reads_from(1))]), [(vec![10, 20], false)]);
    }

    #[test]
    fn any_thread_of_any_holder_may_release_a_file_lock() {
        let by = |pids: &[u32]| held_by(&Vec::from_iter(pids.iter().copied().map(Holder::process)));
        assert_eq!(found(&[(10, by(&[2])), (20, by(&[1]))]), [(vec![10, 20], true)]);
        assert_eq!(found(&[(10, by(&[2, 4])), (20, by(&[1]))]), [(vec![10, 20], false)]);
        assert_eq!(found(&[(10, by(&[3])), (30, by(&[1]))]), [(vec![10, 30], false)]);
        assert!(found(&[(10, by(&[3])), (30, by(&[1])), (31, by(&[1]))])[0].1);
    }
}
