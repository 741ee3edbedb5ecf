import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.HdrHistogram.Histogram;

/** The load's clients for one broker or cluster. They stay connected from one round to the next. */
final class Session implements AutoCloseable {
  private final Load load;
  private final Client client;
  private final Sender sender;
  private final Receiver receiver;

  Session(Load load, String address) throws Exception {
    this.load = load;
    client = new Client(address, load.clientSettings());
    sender = new Sender(load, client);
    receiver = new Receiver(load, client.reader(load));
  }

  void createTopic() throws Exception {
    client.createTopic(load);
    receiver.stored(); // the producer must not meet a topic that is still growing
    sender.breakInPartitions();
    verify();
  }

  /** One round, timed until the last message is acknowledged and any tail consumer has it. */
  Map<String, Number> produce(double seconds, long messages, int perSecond, Callable<Boolean> stop)
      throws Exception {
    var latencies = new Histogram(3);
    var total = new AtomicInteger(Integer.MAX_VALUE);
    int sentBefore = sender.sent();
    long start = System.nanoTime();
    var lastArrival =
        load.tail()
            ? CompletableFuture.supplyAsync(
                () -> receiver.receive(total::get, latencies::recordValue))
            : CompletableFuture.completedFuture(start);
    sender.send(seconds, messages, perSecond, stop);
    long lastAnswer = System.nanoTime();
    total.set(sender.sent());
    long end = Math.max(lastAnswer, lastArrival.get());
    return Map.of(
        "messages", sender.sent() - sentBefore,
        "seconds", (end - start) / 1e9,
        "p99_ms", latencies.getValueAtPercentile(99) / 1e6,
        "pause_s", sender.longestPauseSeconds());
  }

  /** Reads whatever is still unread, and checks that the broker holds nothing more. */
  void verify() {
    receiver.receive(sender::sent, latency -> {});
    long stored = receiver.stored();
    if (stored != sender.sent()) {
      throw new IllegalStateException(sender.sent() + " messages sent, " + stored + " stored");
    }
  }

  @Override
  public void close() {
    sender.close();
    receiver.close();
  }
}
