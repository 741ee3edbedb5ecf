import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.BitSet;
import java.util.function.IntSupplier;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;

/** Reads every partition, and fails unless each message comes once, whole and in order. */
final class Receiver implements AutoCloseable {
  private static final Duration PATIENCE = Duration.ofSeconds(60);
  private static final Duration POLL = Duration.ofMillis(100);

  private final Load load;
  private final Reader reader;
  private final BitSet seen = new BitSet();
  private final int[] latestByPartitionAndProducer;
  private int received;
  private long lastArrival;

  Receiver(Load load, Reader reader) {
    this.load = load;
    this.reader = reader;
    latestByPartitionAndProducer = new int[load.partitions() * load.producers()];
    Arrays.fill(latestByPartitionAndProducer, -1);
  }

  /** Reads until `total` messages have come in all; returns the time at which the last one did. */
  long receive(IntSupplier total, LongConsumer latencies) {
    Reader.Visitor visitor =
        (partition, offset, value, arrival) -> {
          check(partition, value);
          latencies.accept(arrival - value.getLong(Sender.DUE_AT));
          lastArrival = arrival;
        };
    lastArrival = System.nanoTime();
    while (received < total.getAsInt()) {
      if (reader.poll(POLL, visitor) == 0 && System.nanoTime() - lastArrival > PATIENCE.toNanos()) {
        throw new IllegalStateException("message " + seen.nextClearBit(0) + " never arrived");
      }
    }
    return lastArrival;
  }

  /** How many messages the broker holds. Waits until every partition has a leader that answers. */
  long stored() {
    long[] ends = reader.endOffsets(PATIENCE.multipliedBy(5));
    if (load.isTransactional()) { // markers have offsets too
      while (IntStream.range(0, ends.length).anyMatch(each -> reader.position(each) < ends[each])) {
        reader.poll(POLL, (partition, offset, value, arrival) -> check(partition, value));
      }
      return received;
    }
    return Arrays.stream(ends).sum();
  }

  private void check(int partition, ByteBuffer value) {
    int number = value.getInt(Sender.NUMBER_AT);
    int slot = partition * load.producers() + number % load.producers();
    if (value.remaining() != load.messageBytes()
        || seen.get(number)
        || number < latestByPartitionAndProducer[slot]) {
      throw new IllegalStateException("message " + number + " is cut, doubled or out of order");
    }
    seen.set(number);
    latestByPartitionAndProducer[slot] = number;
    received++;
  }

  @Override
  public void close() {
    reader.close();
  }
}
