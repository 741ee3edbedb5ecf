import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.IntSupplier;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** Reads every partition, and fails unless each message comes once, whole and in order. */
final class Receiver implements AutoCloseable {
  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private final Load load;
  private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;
  private final List<TopicPartition> partitions;
  private final BitSet seen = new BitSet();
  private final int[] latestByPartitionAndProducer;
  private int received;

  Receiver(Load load, String address) {
    this.load = load;
    var bytes = new ByteBufferDeserializer();
    var settings = load.settingsFor(address);
    if (load.isTransactional()) {
      settings.put("isolation.level", "read_committed");
    }
    consumer = new KafkaConsumer<>(settings, bytes, bytes);
    partitions =
        IntStream.range(0, load.partitions())
            .mapToObj(index -> new TopicPartition(Load.TOPIC, index))
            .toList();
    consumer.assign(partitions);
    partitions.forEach(partition -> consumer.seek(partition, 0));
    latestByPartitionAndProducer = new int[load.partitions() * load.producers()];
    Arrays.fill(latestByPartitionAndProducer, -1);
  }

  /** Reads until `total` messages have come in all; returns the time at which the last one did. */
  long receive(IntSupplier total, LongConsumer latencies) {
    long lastArrival = System.nanoTime();
    while (received < total.getAsInt()) {
      var messages = consumer.poll(Duration.ofMillis(100));
      long now = System.nanoTime();
      for (var message : messages) {
        check(message);
        latencies.accept(now - message.value().getLong(Sender.DUE_AT));
        lastArrival = now;
      }
      if (now - lastArrival > PATIENCE.toNanos()) {
        throw new IllegalStateException("message " + seen.nextClearBit(0) + " never arrived");
      }
    }
    return lastArrival;
  }

  /** How many messages the broker holds. Waits until every partition has a leader that answers. */
  long stored() {
    var ends = consumer.endOffsets(partitions, PATIENCE.multipliedBy(5));
    if (load.isTransactional()) { // markers have offsets too
      while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
        consumer.poll(Duration.ofMillis(100)).forEach(this::check);
      }
      return received;
    }
    return ends.values().stream().mapToLong(Long::longValue).sum();
  }

  private void check(ConsumerRecord<ByteBuffer, ByteBuffer> message) {
    int number = message.value().getInt(Sender.NUMBER_AT);
    int slot = message.partition() * load.producers() + number % load.producers();
    if (message.value().remaining() != load.messageBytes()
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
    consumer.close();
  }
}
