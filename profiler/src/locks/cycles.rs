//! Finds the threads that wait for each other.

use std::collections::BTreeMap;

use foldhash::HashSet;
use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, NodeFiltered, Walker};

use super::awaited::{Awaited, AwaitedKind, Holder};

/// Threads that wait for each other. Each one's holder comes next, where there is only one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycle {
    pub threads: Vec<Holder>,
    /// Whether nothing that the threads wait for can happen. Otherwise a time-out, or a thread
    /// outside the cycle, may end it.
    pub is_deadlock: bool,
}

/// `waits` has the blocked threads, and `threads_of` gives all threads of a process. A process is
/// stuck if all its threads are, and a thread if all its holders are, or all that share one owner.
pub fn cycles(
    waits: &BTreeMap<Holder, &Awaited>,
    threads_of: impl Fn(u32) -> Vec<u32>,
) -> Vec<Cycle> {
    let graph = graph_of(waits, &threads_of, |_, awaited| awaited.holders.clone());
    let releasers =
        graph_of(waits, &threads_of, |thread, awaited| match awaited.may_be_semaphore {
            true => vec![Holder::process(thread.pid)],
            false => awaited.holders.clone(),
        });
    let may_go_on = not_stuck(&releasers, waits);
    let mut stuck = DiGraphMap::<Holder, ()>::new();
    let edges = graph.all_edges().map(|(waiter, holder, ())| (waiter, holder));
    stuck.extend(edges.filter(|edge| !may_go_on.contains(&edge.0) && !may_go_on.contains(&edge.1)));
    let deadlock_of = |component: Vec<Holder>| {
        let threads = in_order(&stuck, &HashSet::from_iter(component))?;
        Some(Cycle { threads, is_deadlock: true })
    };
    let mut cycles = Vec::from_iter(kosaraju_scc(&stuck).into_iter().filter_map(deadlock_of));
    let deadlocked = HashSet::from_iter(cycles.iter().flat_map(|it| it.threads.iter().copied()));

    let other_cycle_of = |component: Vec<Holder>| {
        let members = HashSet::from_iter(component);
        let may_be_semaphore = |thread| waits.get(thread).is_some_and(|it| it.may_be_semaphore);
        let threads = in_order(&graph, &members)?;
        (threads.len() > 1 || members.iter().any(may_be_semaphore)).then_some(())?;
        let is_closed =
            members.iter().flat_map(|&it| graph.neighbors(it)).all(|it| members.contains(&it));
        let has = |kind| members.iter().filter_map(|it| waits.get(it)).any(|it| it.kind == kind);
        // Idle programs have cycles too: a thread reads its own pipe while another joins it, or reads
        // that of a worker which reads another.
        let is_telling = has(AwaitedKind::Lock) || is_closed && !has(AwaitedKind::Join);
        (is_telling && members.is_disjoint(&deadlocked))
            .then_some(Cycle { threads, is_deadlock: false })
    };
    cycles.extend(kosaraju_scc(&graph).into_iter().filter_map(other_cycle_of));
    cycles.sort_by_key(|cycle| cycle.threads[0]);
    cycles
}

/// Has an edge from each waiter to its `awaited_parties`, and from a process to each of its threads.
fn graph_of(
    waits: &BTreeMap<Holder, &Awaited>,
    threads_of: impl Fn(u32) -> Vec<u32>,
    awaited_parties: impl Fn(Holder, &Awaited) -> Vec<Holder>,
) -> DiGraphMap<Holder, ()> {
    let mut graph = DiGraphMap::<Holder, ()>::new();
    for (&thread, awaited) in waits {
        graph.extend(awaited_parties(thread, awaited).into_iter().map(|party| (thread, party)));
    }
    let waiting = HashSet::from_iter(waits.keys().map(|thread| thread.pid));
    let processes = graph.nodes().filter(|it| it.tid.is_none() && waiting.contains(&it.pid));
    for process in Vec::from_iter(processes) {
        let threads = threads_of(process.pid).into_iter();
        graph.extend(threads.map(|tid| (process, Holder::thread(process.pid, tid))));
    }
    graph
}

/// The threads and processes that can run again.
fn not_stuck(
    graph: &DiGraphMap<Holder, ()>,
    waits: &BTreeMap<Holder, &Awaited>,
) -> HashSet<Holder> {
    let is_free = |node: &Holder| {
        graph.neighbors(*node).next().is_none()
            || waits.get(node).is_some_and(|awaited| awaited.may_end_otherwise)
    };
    let mut pending = Vec::from_iter(graph.nodes().filter(is_free));
    let mut free = HashSet::from_iter(pending.iter().copied());
    while let Some(holder) = pending.pop() {
        for waiter in graph.neighbors_directed(holder, Incoming) {
            let mut owners = waits.get(&waiter).into_iter().flat_map(|awaited| &awaited.owners);
            if !free.contains(&waiter)
                && owners.all(|sharers| sharers.iter().any(|it| free.contains(it)))
            {
                free.insert(waiter);
                pending.push(waiter);
            }
        }
    }
    free
}

/// The threads of a strongly connected component. None unless it has a cycle.
fn in_order(graph: &DiGraphMap<Holder, ()>, members: &HashSet<Holder>) -> Option<Vec<Holder>> {
    let first = members.iter().copied().filter(|it| it.tid.is_some()).min()?;
    (members.len() > 1 || graph.contains_edge(first, first)).then_some(())?;
    let within = NodeFiltered::from_fn(graph, |node| members.contains(&node));
    Some(Dfs::new(&within, first).iter(&within).filter(|it| it.tid.is_some()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tens of a tid are its pid. Process 3 has two threads, and the others have one.
    fn thread(tid: u32) -> Holder {
        Holder::thread(tid / 10, tid)
    }

    fn held_by(holders: &[Holder]) -> Awaited {
        Awaited::new(AwaitedKind::Lock, String::new(), holders.to_vec())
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
    fn a_semaphore_is_a_deadlock_only_if_no_thread_is_left_to_post_it() {
        let own = |tid| (tid, Awaited { may_be_semaphore: true, ..held_by(&[thread(tid)]) });
        assert_eq!(found(&[own(10)]), [(vec![10], true)]);
        assert_eq!(found(&[own(30)]), [(vec![30], false)]);
        assert_eq!(found(&[own(30), (31, held_by(&[thread(30)]))]), [(vec![30], true)]);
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

    #[test]
    fn each_owner_of_a_shared_lock_must_let_go() {
        let apart = |pids: [u32; 2]| {
            let holders = pids.map(Holder::process);
            Awaited { owners: holders.map(|it| vec![it]).into(), ..held_by(&holders) }
        };
        let back = held_by(&[Holder::process(1)]);
        assert_eq!(found(&[(10, apart([2, 4])), (20, back.clone())]), [(vec![10, 20], true)]);
        let timed = Awaited { may_end_otherwise: true, ..back };
        let waits = [(10, apart([2, 4])), (20, timed), (40, held_by(&[thread(40)]))];
        assert_eq!(found(&waits), [(vec![10, 20], false), (vec![40], true)]);
    }
}
