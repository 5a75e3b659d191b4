import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * Threads that wait for locks.
 *
 * <p>With `busy`, no thread is stuck, and `virtual` has a virtual thread in its deadlock. Otherwise all
 * are stuck: `moved` then collects the heap once, and `moving` goes on doing so.
 */
public class Locks {
    static class Account {}

    static class Ledger {}

    interface Body {
        void run() throws Exception;
    }

    /** Runs a body while it holds a lock. */
    interface Guard {
        void hold(Body body) throws Exception;
    }

    static final List<Thread> threads = new ArrayList<>();
    static final CountDownLatch allHold = new CountDownLatch(12);
    static final CountDownLatch allWant = new CountDownLatch(13);
    static final Body NOTHING = () -> {};
    static volatile Object garbage;

    static Guard monitor(Object object) {
        return body -> {
            synchronized (object) {
                body.run();
            }
        };
    }

    static Guard lock(Lock lock) {
        return body -> {
            lock.lock();
            try {
                body.run();
            } finally {
                lock.unlock();
            }
        };
    }

    static Runnable unchecked(Body body) {
        return () -> {
            try {
                body.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        };
    }

    static void start(String name, Body body) {
        Thread thread = new Thread(unchecked(body), name);
        threads.add(thread);
        thread.start();
    }

    /** Spins, so that a thread's next wait after this is its last. */
    static void onceAllHold() {
        while (allHold.getCount() > 0) Thread.yield();
        allWant.countDown();
    }

    static void want(Guard wanted) throws Exception {
        onceAllHold();
        wanted.hold(NOTHING);
    }

    static void cross(String name, Guard held, Guard wanted) {
        start(name, () -> held.hold(() -> {
            allHold.countDown();
            want(wanted);
        }));
    }

    static void keep() {
        allHold.countDown();
        while (true) LockSupport.park();
    }

    static void getStuck() throws Exception {
        Guard account = monitor(new Account()), ledger = monitor(new Ledger());
        cross("monitor-a", account, ledger);
        cross("monitor-b", ledger, account);
        Guard unfair = lock(new ReentrantLock()), fair = lock(new ReentrantLock(true));
        cross("lock-a", unfair, fair);
        cross("lock-b", fair, unfair);
        Guard object = monitor(new int[0][]), write = lock(new ReentrantReadWriteLock().writeLock());
        cross("mixed-a", object, write);
        cross("mixed-b", write, object);

        // A notified thread has to take its monitor again before `wait` returns.
        Object bell = new long[0];
        Guard outer = monitor(new byte[0]);
        CountDownLatch listens = new CountDownLatch(1);
        start("notified", () -> outer.hold(() -> monitor(bell).hold(() -> {
            listens.countDown();
            while (true) bell.wait();
        })));
        listens.await();
        start("notifier", () -> monitor(bell).hold(() -> {
            bell.notify();
            allHold.countDown();
            want(outer);
        }));

        // This cycle ends by itself.
        Lock first = new ReentrantLock(), second = new ReentrantLock();
        cross("timed-a", lock(first), body -> second.tryLock(1, TimeUnit.DAYS));
        cross("timed-b", lock(second), lock(first));

        // The keeper takes the locks that these two have released in order to wait.
        Object signal = new Object();
        Lock guarded = new ReentrantLock();
        CountDownLatch inside = new CountDownLatch(2);
        start("in-wait", () -> monitor(signal).hold(() -> {
            inside.countDown();
            allHold.countDown();
            while (true) signal.wait();
        }));
        start("in-await", () -> lock(guarded).hold(() -> {
            inside.countDown();
            allHold.countDown();
            while (true) guarded.newCondition().await();
        }));
        inside.await();
        ReentrantReadWriteLock written = new ReentrantReadWriteLock(), read = new ReentrantReadWriteLock();
        start("keeper", () -> {
            guarded.lock();
            written.writeLock().lock();
            read.readLock().lock();
            monitor(signal).hold(() -> monitor(Ledger[].class).hold(Locks::keep));
        });
        start("static", () -> want(monitor(Ledger[].class)));
        start("reader", () -> want(lock(written.readLock())));
        start("writer", () -> want(lock(read.writeLock())));
        start("bystander", () -> want(account));

        allWant.await();
        for (Thread thread : threads) {
            while (thread.getState() == Thread.State.RUNNABLE) Thread.sleep(1);
        }
    }

    /** A virtual thread holds a monitor and a lock. It stays on its carrier by parking in an initializer. */
    static void getStuckWithVirtualThread() throws Exception {
        Guard account = monitor(new Account()), inner = lock(new ReentrantLock());
        Pinned.wanted = lock(new ReentrantLock());
        Runnable virtual = unchecked(() -> account.hold(() -> inner.hold(Pinned.Initializer::new)));
        start("platform", () -> Pinned.wanted.hold(() -> {
            // Older compilers do not know the method.
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, virtual);
            Pinned.holds.await();
            start("bystander", () -> inner.hold(NOTHING));
            account.hold(NOTHING);
        }));
    }

    static class Pinned {
        static final CountDownLatch holds = new CountDownLatch(1);
        static Guard wanted;

        static class Initializer {
            static {
                holds.countDown();
                unchecked(() -> wanted.hold(NOTHING)).run();
            }
        }
    }

    /** Each pair of locks is taken in both orders, but never at once, as the gate is held first. */
    static void keepBusy() {
        Guard gate = lock(new ReentrantLock());
        Guard[] guards = {monitor(new Account()), lock(new ReentrantLock()), monitor(new Ledger()), lock(new ReentrantLock(true))};
        Body work = () -> {
            garbage = new byte[16 << 10];
            LockSupport.parkNanos(50_000);
        };
        for (int index = 0; index < 8; index++) {
            Guard one = guards[index % 4], other = guards[(index + 1 + index / 4 * 2) % 4];
            start("busy-" + index, () -> {
                while (true) {
                    one.hold(work);
                    gate.hold(() -> one.hold(() -> other.hold(work)));
                    other.hold(work);
                }
            });
        }
    }

    public static void main(String[] arguments) throws Exception {
        String mode = arguments[0];
        if (mode.equals("busy")) keepBusy();
        else if (mode.equals("virtual")) getStuckWithVirtualThread();
        else getStuck();
        if (mode.equals("moved")) System.gc();
        Files.createFile(Path.of("ready"));
        while (mode.equals("moving")) {
            System.gc();
            Thread.sleep(20);
        }
    }
}
