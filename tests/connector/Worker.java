import java.io.IOException;
import java.io.OutputStream;
import org.apache.kafka.connect.cli.ConnectStandalone;

/** Kafka's standalone Connect worker, which ends when its standard input closes. */
public final class Worker {
    private Worker() {}

    public static void main(String[] arguments) throws IOException {
        new Thread(() -> ConnectStandalone.main(arguments)).start();
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }
}
