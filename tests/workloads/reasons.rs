//! Threads that block for good, each in a function whose name starts with its reason.

use std::sync::{Barrier, Condvar, Mutex, RwLock, mpsc};
use std::thread;

static HELD: Mutex<()> = Mutex::new(());
static WRITTEN: RwLock<()> = RwLock::new(());

macro_rules! threads {
    ($($name:ident: $wait:expr,)*) => {$({
        #[inline(never)]
        fn $name() {
            let _result = $wait;
            std::process::abort();
        }
        thread::spawn($name);
    })*};
}

fn main() {
    let _guards = (HELD.lock(), WRITTEN.write());
    threads! {
        lock_mutex: HELD.lock(),
        lock_reader: WRITTEN.read(),
        condition_variable: Condvar::new().wait(Mutex::new(()).lock().unwrap()).is_ok(),
        condition_channel: mpsc::channel::<u8>().1.recv(),
        condition_barrier: Barrier::new(2).wait(),
        condition_park: thread::park(),
        condition_join: thread::spawn(|| HELD.lock().is_ok()).join(),
    }
    thread::sleep(std::time::Duration::MAX);
}
