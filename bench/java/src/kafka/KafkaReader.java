import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

final class KafkaReader implements Reader {
  private final Range range;
  private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;
  private final List<TopicPartition> partitions;

  KafkaReader(Range range, Map<String, Object> settings) {
    this.range = range;
    var bytes = new ByteBufferDeserializer();
    consumer = new KafkaConsumer<>(settings, bytes, bytes);
    partitions =
        IntStream.range(0, range.partitions())
            .mapToObj(index -> new TopicPartition(range.topic(), range.firstPartition() + index))
            .toList();
    consumer.assign(partitions);
    partitions.forEach(partition -> consumer.seek(partition, 0));
  }

  @Override
  public int poll(Duration timeout, Visitor visitor) {
    var messages = consumer.poll(timeout);
    long now = System.nanoTime();
    for (var message : messages) {
      visitor.visit(message.partition(), message.offset(), message.value(), now);
    }
    return messages.count();
  }

  @Override
  public long[] endOffsets(Duration timeout) {
    var ends = consumer.endOffsets(partitions, timeout);
    return partitions.stream().mapToLong(ends::get).toArray();
  }

  @Override
  public long position(int partition) {
    return consumer.position(new TopicPartition(range.topic(), partition));
  }

  @Override
  public void close() {
    consumer.close(CloseOptions.timeout(Duration.ZERO));
  }
}
