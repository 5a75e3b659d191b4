import java.io.File;

/** Spins in a compiled leaf, whose callers may be inlined or interpreted. */
public class Nested {
    static volatile int sink;

    static int inner(int sum) {
        for (int i = 0; i < 10_000; i++) sum = sum * 31 + i;
        return sum;
    }

    static int outer(int sum) {
        return inner(sum) + 1;
    }

    public static void main(String[] arguments) throws Exception {
        for (long round = 0; ; round++) {
            if (round == 20_000) new File("ready").createNewFile();
            sink = outer(sink);
        }
    }
}
