//! A bounded cache for questions about one file.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use crate::binary::elf::{Elf, Source};
use crate::sys::budget::Charge;

/// Past this many answers a memo is cleared, so that a long run stays within a bound.
const MAX_ANSWERS: usize = 1 << 16;

/// Remembers answers about a file, as samples hit the same few addresses again and again. The time
/// that an answer takes, and its memory, are charged to the file.
pub struct Memo<K, V> {
    source: Source,
    answers: Mutex<(HashMap<K, V>, Charge)>,
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn new(elf: &Elf) -> Self {
        Self { source: elf.source.clone(), answers: Mutex::default() }
    }

    pub fn get(&self, question: K, work_out: impl FnOnce() -> V) -> V {
        self.get_large(question, work_out, |_| 0)
    }

    /// Like [`Self::get`], for answers that have `heap_bytes` besides their own size.
    pub fn get_large(
        &self,
        question: K,
        work_out: impl FnOnce() -> V,
        heap_bytes: impl FnOnce(&V) -> usize,
    ) -> V {
        let (answers, charge) = &mut *self.lock();
        if let Some(known) = answers.get(&question) {
            return known.clone();
        }
        let answer = self.source.timed(work_out);
        // A hash table is about half empty.
        let bytes = 2 * size_of::<(K, V)>() + heap_bytes(&answer);
        if answers.len() >= MAX_ANSWERS || charge.grow(bytes as u64).is_err() {
            (*answers, *charge) = Default::default();
        } else {
            answers.insert(question, answer.clone());
        }
        answer
    }

    pub fn clear(&self) {
        *self.lock() = Default::default();
    }

    fn lock(&self) -> MutexGuard<'_, (HashMap<K, V>, Charge)> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
