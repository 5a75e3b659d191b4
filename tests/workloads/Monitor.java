import java.io.File;

/** Once a line comes on stdin, `hold` keeps `enter` from one monitor, again and again. */
public class Monitor {
    static final Object MONITOR = new Object();
    static volatile int held, entered;

    static void hold(Thread waiter) throws InterruptedException {
        synchronized (MONITOR) {
            held++;
            while (waiter.getState() != Thread.State.BLOCKED) Thread.sleep(1);
            // A waiter parks for 1, 8, 64 and 512 ms, so this ends well inside the third.
            Thread.sleep(35);
        }
    }

    static void enter() {
        synchronized (MONITOR) {
            entered++;
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread waiter = new Thread(() -> {
            while (true) {
                if (held > entered) enter();
                else java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
            }
        });
        waiter.start();
        new File("ready").createNewFile();
        System.in.read();
        for (int round = 0; round < 20; round++) {
            hold(waiter);
            while (entered < held) Thread.sleep(1);
        }
        new File("done").createNewFile();
    }
}
