/** Stands for a class of Kotlin's, once a test has renamed its source file. */
public class Inliner {
    /** Kotlin has this in an annotation. Lines 8 to 10 stand for lines 21 to 23 of another file. */
    static final String MAP = "SMAP\nMain.kt\nKotlin\n*S Kotlin\n*F\n1 Main.kt\n2 Util.kt\n*L\n1#1,7:1\n21#2,3:8\n11#1,9:11\n*E\n";
    static volatile long sink;

    static void handle() {
        for (int i = 0; i < 100_000; i++) sink += i;
    }

    public static void main(String[] arguments) {
        System.out.println("ready");
        while (true) handle();
    }
}
