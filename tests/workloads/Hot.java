/** Spins in compiled Java. */
public class Hot {
    static int hotLoop(int sum) {
        for (int i = 0; i < 100_000; i++) sum = sum * 31 + i;
        return sum;
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + 2_000_000_000L;
        int sum = 0;
        while (System.nanoTime() < end) sum = hotLoop(sum);
        System.out.println(sum);
    }
}
