import java.nio.ByteBuffer;
import java.util.Map;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

final class KafkaWriter implements Writer {
  private final Load load;
  private final KafkaProducer<byte[], byte[]> producer;
  private final Callback callback;
  // Reused, since send() copies it into a batch before it returns.
  private final ByteBuffer key = ByteBuffer.allocate(Integer.BYTES);
  private int uncommitted;

  KafkaWriter(Load load, Map<String, Object> settings, Answers answers) {
    this.load = load;
    var bytes = new ByteArraySerializer();
    producer = new KafkaProducer<>(settings, bytes, bytes);
    callback = (metadata, error) -> answers.accept(metadata.partition(), error);
    if (load.isTransactional()) {
      producer.initTransactions();
    }
  }

  @Override
  public void send(int number, Integer partition, byte[] value) {
    byte[] keyBytes = load.keyed() ? key.putInt(0, number).array() : null;
    if (load.isTransactional() && uncommitted++ == 0) {
      producer.beginTransaction();
    }
    producer.send(new ProducerRecord<>(Load.TOPIC, partition, keyBytes, value), callback);
    if (uncommitted == load.transactionMessages()) {
      commit();
    }
  }

  @Override
  public void flush() {
    commit();
    producer.flush();
  }

  private void commit() {
    if (uncommitted > 0) {
      producer.commitTransaction();
      uncommitted = 0;
    }
  }

  @Override
  public void close() {
    producer.close();
  }
}
