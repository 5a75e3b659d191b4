import com.sun.tools.attach.VirtualMachine;
import java.io.InputStream;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import java.util.concurrent.Semaphore;
import java.util.function.IntUnaryOperator;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;

/** Takes CASE SECONDS, and makes only the calls that jvm.toml lists. */
public class Calls {
    static volatile long sink;
    static volatile int trim;
    static volatile Instrumentation instrumentation;

    interface Job {
        void run() throws Exception;
    }

    /** The outermost listed function of every thread. */
    static void work(Job job) {
        try {
            job.run();
        } catch (InterruptedException cancelled) {
            sink++;
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    static void mixed() {
        sink += stepA(400) + dispatch(3000) + earlier(30) + spilled(1, 2, 3, 4, 5, 6, 7, sink);
        sorted();
        copies();
    }

    // Tiny calls, which are inlined, around one that is too large for that.

    static int stepA(int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) sum += stepB(i);
        return sum;
    }

    static int stepB(int x) {
        return stepC(x) + 2;
    }

    static int stepC(int x) {
        return stepD(x) + 1;
    }

    static int stepD(int x) {
        int s = x;
        if (x < 0) {
            long a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink;
            a += b * c + d * e + f * g + h * a + b * d + c * e + f * h + g * a + b * e + c * f;
            b += a * c + d * f + e * g + h * b + a * d + c * g + e * h + f * b + a * e + d * g;
            c += a * b + d * h + e * f + g * c + a * f + b * g + d * e + h * c + a * g + b * h;
            d += a * h + b * c + e * g + f * d + a * b + c * h + e * f + g * d + a * c + b * f;
            sink = a + b + c + d;
        }
        for (int i = 0; i < 60; i++) s = s * 31 + i * x;
        return s;
    }

    // Calls through a table, to methods that are mostly prologue and epilogue.

    interface Shape {
        int area(int x);
    }

    static class Round implements Shape {
        public int area(int x) {
            return ofRound(x) + 1;
        }
    }

    static class Square implements Shape {
        public int area(int x) {
            return ofSquare(x) + 2;
        }
    }

    static class Flat implements Shape {
        public int area(int x) {
            return x ^ 5;
        }
    }

    static final Shape[] shapes = {new Round(), new Square(), new Flat()};

    static int ofRound(int x) {
        return (x & 63) == 0 ? stepD(x) : x * 3;
    }

    static int ofSquare(int x) {
        return (x & 63) == 0 ? (int) earlier(4) : x * x;
    }

    static int dispatch(int count) {
        int sum = 0;
        for (int i = 0; i < count; i++) sum += shapes[i % 3].area(i);
        return sum;
    }

    /** Leaves return addresses on the stack, for a later walk to mistake for callers. */
    static long earlier(int depth) {
        return depth == 0 ? sink : earlier(depth - 1) * 3 + 1;
    }

    /** Has more arguments than there are registers for. */
    static long spilled(long a, long b, long c, long d, long e, long f, long g, long h) {
        return a > 20 ? stepD((int) b) : spilled(a + 1, c, d, e, f, g, h & 255, b) + b;
    }

    // Stores into old objects, which take the collector's barriers.

    static class Node {
        long value;
    }

    static final Node[] kept = new Node[1 << 20];
    static int place;

    static void stores(int count) {
        long sum = 0;
        for (int i = 0; i < count; i++) sum += replace((place = place * 1103515245 + 12345) >>> 12);
        // This gives it a large frame, which the loop leaves as it finds it.
        if ((place & 0xff) == 0) {
            long a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink;
            long i = sink, j = sink, k = sink, l = sink, m = sink, n = sink, o = sink, p = sink;
            sum += stepD(1) + a * b + c * d + e * f + g * h + i * j + k * l + m * n + o * p;
        }
        sink += sum;
    }

    static long replace(int index) {
        Node old = kept[index];
        kept[index] = new Node();
        return old == null ? 0 : old.value;
    }

    // The library, and a stub of the JVM.

    static final List<String> words = new ArrayList<>();
    static final long[] from = new long[512], to = new long[512];

    static void sorted() {
        sink += new TreeSet<>(words).size();
    }

    static void copies() {
        for (int i = 0; i < 4; i++) save();
    }

    static void save() {
        copyBlock();
    }

    static void copyBlock() {
        System.arraycopy(from, 0, to, 0, from.length - trim);
    }

    // Code that is short-lived.

    /** Each copy of this class has another number in its names. */
    public static class Fresh implements IntUnaryOperator {
        public int applyAsInt(int count) {
            return outer_000000(count);
        }

        static int outer_000000(int count) {
            int sum = 0;
            for (int i = 0; i < count; i++) sum += middle_000000(i);
            return sum;
        }

        static int middle_000000(int x) {
            return inner_000000(x) + 1;
        }

        static int inner_000000(int x) {
            return Bridge.cross(x) + 1;
        }
    }

    /** Another loader's classes can only call what is public. */
    public static class Bridge {
        public static int cross(int x) {
            return stepD(x);
        }
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static byte[] edited(String name, String before, String after) throws Exception {
        try (InputStream in = Calls.class.getResourceAsStream("Calls$" + name + ".class")) {
            String text = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
            return text.replace(before, after).getBytes(StandardCharsets.ISO_8859_1);
        }
    }

    static void unloading(int round) throws Exception {
        byte[] bytes = edited("Fresh", "_000000", String.format("_%06d", round));
        Object fresh = new Loader().define(bytes).getConstructor().newInstance();
        work(() -> runFresh((IntUnaryOperator) fresh));
        if (round % 2 == 0) System.gc();
    }

    static void runFresh(IntUnaryOperator fresh) {
        for (int i = 0; i < 300; i++) sink += fresh.applyAsInt(2000);
    }

    /** Is redefined to call `pick_2` and back. */
    static class Swapped {
        static int swapped(int count) {
            int sum = 0;
            for (int i = 0; i < count; i++) sum += pick_1(i);
            return sum;
        }
    }

    static int pick_1(int x) {
        return picked_1(x) + 1;
    }

    static int pick_2(int x) {
        return picked_2(x) + 2;
    }

    static int picked_1(int x) {
        return stepD(x) + 1;
    }

    static int picked_2(int x) {
        return stepD(x) + 2;
    }

    public static void agentmain(String options, Instrumentation given) {
        instrumentation = given;
    }

    static void becomeAgent() throws Exception {
        Manifest manifest = new Manifest();
        manifest.getMainAttributes().putValue("Manifest-Version", "1.0");
        manifest.getMainAttributes().putValue("Agent-Class", "Calls");
        manifest.getMainAttributes().putValue("Can-Redefine-Classes", "true");
        Path jar = Files.createTempFile("agent", ".jar");
        new JarOutputStream(Files.newOutputStream(jar), manifest).close();
        VirtualMachine self = VirtualMachine.attach(Long.toString(ProcessHandle.current().pid()));
        self.loadAgent(jar.toString());
        self.detach();
        Files.delete(jar);
    }

    static void redefinition(int round) throws Exception {
        if (round == 0) becomeAgent();
        byte[] bytes = edited("Swapped", "pick_1", round % 2 == 0 ? "pick_2" : "pick_1");
        instrumentation.redefineClasses(new ClassDefinition(Swapped.class, bytes));
        work(Calls::runSwapped);
    }

    static void runSwapped() {
        for (int i = 0; i < 300; i++) sink += Swapped.swapped(2000);
    }

    /** Each copy is compiled for paths that it then leaves, also while it is a caller. */
    public static class Fickle implements IntUnaryOperator {
        static int phase;

        public int applyAsInt(int now) {
            int sum = 0;
            for (int i = 0; i < 1000; i++) sum += hopeful_000000(i, now);
            return sum;
        }

        static int hopeful_000000(int x, int now) {
            int sum = guess_000000(x, now);
            if (x == 500 && now != phase) {
                phase = now;
                sum += now == 1 ? 3 : now == 2 ? x / now : 7;
            }
            return sum;
        }

        static int guess_000000(int x, int now) {
            if (now == 1) return Bridge.cross(x) + 1;
            if (now == 2) return Bridge.cross(x + 1) * 3;
            if (now == 3) return Bridge.cross(x + 2) ^ x;
            return Bridge.cross(x);
        }
    }

    static void deoptimization(int round) throws Exception {
        byte[] bytes = edited("Fickle", "_000000", String.format("_%06d", round));
        Object fickle = new Loader().define(bytes).getConstructor().newInstance();
        work(() -> runFickle((IntUnaryOperator) fickle));
    }

    static void runFickle(IntUnaryOperator fickle) {
        for (int i = 0; i < 400; i++) sink += fickle.applyAsInt(i / 100);
    }

    // Exceptions, both thrown and raised by a fault.

    static void catcher() {
        for (int i = 0; i < 300; i++) {
            try {
                sink += passes(i % 7, i);
            } catch (IllegalStateException | NullPointerException | ArithmeticException expected) {
                sink += handled(i);
            }
        }
    }

    static int passes(int depth, int x) {
        try {
            return depth == 0 ? thrower(x) : passes(depth - 1, x) + 1;
        } finally {
            trim = 0;
        }
    }

    static int thrower(int x) {
        if (x % 4 == 0) throw new IllegalStateException();
        Node node = x % 4 == 1 ? null : new Node();
        return (int) node.value + stepD(x) / (x % 4 - 2);
    }

    static int handled(int x) {
        return stepC(x);
    }

    // Threads.

    static Thread started(Job job) {
        Thread thread = new Thread(() -> work(job));
        thread.start();
        return thread;
    }

    static void cancellation() throws Exception {
        Semaphore running = new Semaphore(0);
        Thread thread = started(() -> untilCancelled(running));
        running.acquire(3);
        thread.interrupt();
        thread.join();
    }

    static void untilCancelled(Semaphore running) throws InterruptedException {
        while (true) {
            mixed();
            running.release();
            rest();
        }
    }

    static void rest() throws InterruptedException {
        Thread.sleep(0, 1);
    }

    /** Works on the way back from a yield, while its callers are still on the heap. */
    static void descend(int depth) {
        if (depth == 0) Thread.yield();
        else if (depth % 2 == 0) descend(depth - 1);
        else detour(depth, 2, 3, 4, 5, 6, 7, 8);
        sink += stepA(40);
    }

    static void detour(int depth, long a, long b, long c, long d, long e, long f, long g) {
        descend(depth - 1);
        sink += dispatch(300) + a + b + c + d + e + f + g;
    }

    static void yielding(int depth) {
        for (int i = 0; i < 20; i++) descend(depth);
    }

    static void virtual() throws Exception {
        if (Runtime.version().feature() < 21) unsupported();
        List<Thread> threads = new ArrayList<>();
        for (int depth : new int[] {1, 6, 15, 60}) {
            Runnable job = () -> work(() -> yielding(depth));
            Object thread = Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, job);
            threads.add((Thread) thread);
        }
        for (Thread thread : threads) thread.join();
    }

    static void unsupported() {
        System.out.println("unsupported");
        System.exit(3);
    }

    static void round(String name, int round) throws Exception {
        switch (name) {
            case "steady": work(Calls::mixed); break;
            case "collector": work(() -> { mixed(); stores(20_000); }); break;
            case "unloading": unloading(round); break;
            case "redefinition": redefinition(round); break;
            case "deoptimization": deoptimization(round); break;
            case "exceptions": work(Calls::catcher); break;
            case "threads": started(Calls::mixed).join(); break;
            case "cancellation": cancellation(); break;
            case "virtual": virtual(); break;
            default: throw new IllegalArgumentException(name);
        }
    }

    static long cpuMillis() {
        return ProcessHandle.current().info().totalCpuDuration().get().toMillis();
    }

    public static void main(String[] arguments) throws Exception {
        String name = arguments[0].split("-")[0];
        for (int i = 0; i < 200; i++) words.add(Integer.toHexString(i * 0x9e3779b9));
        long deadline = cpuMillis() + (long) (1000 * Double.parseDouble(arguments[1]));
        for (int round = 0; cpuMillis() < deadline; ) {
            // Asking for the CPU time is slow.
            long next = System.nanoTime() + 100_000_000;
            while (System.nanoTime() < next) round(name, round++);
        }
    }
}
