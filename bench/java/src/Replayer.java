import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Scanner;

/**
 * Reads backlogs whose messages have a Stamp, and fails unless each comes once, whole and in order.
 * Its arguments are settings of Kafka's client. Each line of input is a Job in JSON.
 */
public final class Replayer {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  public record Job(
      String address,
      String topic,
      int firstPartition,
      int partitions,
      long messagesEach,
      int messageBytes) {}

  private final Job job;
  private final Reader consumer;
  private final long[] nextOffsets;
  private long unread;

  private Replayer(Job job, Client client) {
    this.job = job;
    unread = job.messagesEach() * job.partitions();
    nextOffsets = new long[job.partitions()];
    consumer = client.reader(new Reader.Range(job.topic(), job.firstPartition(), job.partitions()));
    // This also connects and fetches metadata, before the clock starts.
    for (long stored : consumer.endOffsets(PATIENCE)) {
      if (stored != job.messagesEach()) {
        throw new IllegalStateException(job.messagesEach() + " sent, " + stored + " stored");
      }
    }
  }

  public static void main(String[] arguments) {
    try {
      Map<String, Object> settings = new HashMap<>();
      for (String argument : arguments) {
        String[] pair = argument.split("=", 2);
        settings.put(pair[0], pair[1]);
      }
      var json = new ObjectMapper();
      var input = new Scanner(System.in);
      while (input.hasNextLine()) {
        Job job = json.readValue(input.nextLine(), Job.class);
        System.out.println(new Replayer(job, new Client(job.address(), settings)).replay());
      }
      System.exit(0);
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1); // the client's threads may still be running
    }
  }

  /** Returns the seconds from the first poll to the last message. */
  private double replay() {
    long start = System.nanoTime();
    while (unread > 0) {
      if (consumer.poll(PATIENCE, this::check) == 0) {
        throw new IllegalStateException(unread + " messages never arrived");
      }
    }
    double seconds = (System.nanoTime() - start) / 1e9;
    consumer.close();
    return seconds;
  }

  private void check(int partition, long offset, ByteBuffer value, long arrival) {
    long expected = nextOffsets[partition - job.firstPartition()]++;
    if (offset != expected
        || value.remaining() != job.messageBytes()
        || Stamp.partition(value) != partition
        || Stamp.offset(value) != expected) {
      throw new IllegalStateException(
          "message " + expected + " of partition " + partition + " is cut or misplaced");
    }
    unread--;
  }
}
