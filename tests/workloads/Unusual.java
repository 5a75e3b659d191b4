import java.security.MessageDigest;

/** Takes a case, each of which the JVM runs or names in a way of its own. */
public class Unusual {
    static volatile long sink;
    static volatile int trim;
    static final byte[] from = new byte[1 << 14], to = new byte[1 << 14];

    static void spin() {
        for (int i = 0; i < 100_000; i++) sink += i;
    }

    static void \uD842\uDFB7() {
        spin();
    }

    static void \uD844\uDE3D() {
        spin();
    }

    static void batch() {
        for (int i = 0; i < 50; i++) save();
    }

    static void save() {
        System.arraycopy(from, 0, to, 0, from.length - trim);
    }

    static final java.util.List<String> words = new java.util.ArrayList<>();

    static void sorted() {
        sink += new java.util.TreeSet<>(words).size();
    }

    static final long[][] kept = new long[1 << 20][];
    static int place;

    /** Leaves return addresses on the stack, for a walk to mistake for callers. */
    static long earlier(int depth) {
        return depth == 0 ? sink : earlier(depth - 1) * 3 + 1;
    }

    /** Stores into an old array, which takes the collector's barriers. */
    static void stores() {
        long sum = 0;
        for (int i = 0; i < 3000; i++) {
            int index = (place = place * 1103515245 + 12345) >>> 12;
            long[] old = kept[index];
            kept[index] = new long[1];
            if (old != null) sum += old[0];
        }
        sink = sum;
    }

    /** Works on the way back from a yield, while its callers are still on the heap. */
    static void descend(int depth) {
        if (depth == 0) Thread.yield();
        else descend(depth - 1);
        spin();
    }

    static void yielding() {
        descend(12);
    }

    static void virtual() throws Exception {
        Runnable job = Unusual::yielding;
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, job)).join();
    }

    public static void main(String[] arguments) throws Exception {
        MessageDigest digest = MessageDigest.getInstance("SHA-256");
        for (int i = 0; i < 200; i++) words.add(Integer.toHexString(i * 0x9e3779b9));
        long warm = System.nanoTime() + 1_000_000_000;
        for (boolean isReady = false; ; ) {
            switch (arguments[0]) {
                case "names": \uD842\uDFB7(); \uD844\uDE3D(); break;
                case "stubs": batch(); digest.update(from); break;
                case "stores": earlier(30); stores(); break;
                case "virtual": virtual(); break;
                default: sorted();
            }
            if (!isReady && System.nanoTime() > warm) {
                isReady = true;
                System.out.println("ready");
            }
        }
    }
}
