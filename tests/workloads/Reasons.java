import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Threads that block for good, each in a method whose name starts with its reason. */
public class Reasons {
    static final Object monitor = new Object();
    static final ReentrantLock held = new ReentrantLock();
    static final ReadWriteLock written = new ReentrantReadWriteLock();
    static final Thread main = Thread.currentThread();

    interface Wait { void run() throws Exception; }

    static void lock_monitor() { synchronized (monitor) { System.exit(1); } }
    static void lock_reentrant() { held.lock(); }
    static void lock_timed() throws Exception { held.tryLock(1, TimeUnit.DAYS); }
    static void lock_reader() { written.readLock().lock(); }
    static void condition_wait() throws Exception { Object it = new Object(); synchronized (it) { it.wait(); } }
    static void condition_queue() throws Exception { new LinkedBlockingQueue<>().take(); }
    static void condition_latch() throws Exception { new CountDownLatch(1).await(); }
    static void condition_semaphore() throws Exception { new Semaphore(0).acquire(); }
    static void condition_future() throws Exception { new CompletableFuture<>().get(); }
    static void condition_join() throws Exception { main.join(); }
    static void sleep_long() throws Exception { TimeUnit.DAYS.sleep(1); }

    public static void main(String[] arguments) throws Exception {
        held.lock();
        written.writeLock().lock();
        Wait[] waits = {
            Reasons::lock_monitor, Reasons::lock_reentrant, Reasons::lock_timed, Reasons::lock_reader,
            Reasons::condition_wait, Reasons::condition_queue, Reasons::condition_latch,
            Reasons::condition_semaphore, Reasons::condition_future, Reasons::condition_join,
            Reasons::sleep_long,
        };
        synchronized (monitor) {
            for (Wait wait : waits) {
                Thread thread = new Thread(new FutureTask<>(() -> { wait.run(); return null; }));
                thread.start();
                while (thread.getState() == Thread.State.RUNNABLE) Thread.sleep(1);
            }
            new java.io.File("ready").createNewFile();
            Thread.sleep(86_400_000);
        }
    }
}
