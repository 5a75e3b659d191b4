import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.locks.LockSupport;

/** Parks for good. With an argument, so does a virtual thread. */
public class Parked {
    static void park() {
        while (true) LockSupport.park();
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            // Older compilers do not know the method.
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, (Runnable) Parked::park);
        }
        Files.createFile(Path.of("ready"));
        park();
    }
}
