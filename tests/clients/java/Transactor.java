import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Makes one call of Kafka's Java client for each line of JSON, and answers with another.
 * Its second argument is the bootstrap address.
 */
public final class Transactor {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final List<KafkaProducer<String, String>> producers = new ArrayList<>();
  private final String address;

  private Transactor(String address) {
    this.address = address;
  }

  public static void main(String[] arguments) throws Exception {
    var transactor = new Transactor(arguments[1]);
    for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
      var answer = new HashMap<String, Object>();
      try {
        answer.put("result", transactor.call(JSON.readTree(lines.nextLine())));
      } catch (KafkaException | ExecutionException error) {
        answer.put("error", rootCause(error).getClass().getSimpleName());
      }
      System.out.println(JSON.writeValueAsString(answer));
    }
  }

  private Object call(JsonNode call) throws Exception {
    String name = call.get("call").asText();
    if (name.equals("open")) {
      return open(call.get("id").asText(), call.get("timeout_ms").asInt());
    }
    var queue = new TopicPartition(call.path("topic").asText(), call.path("partition").asInt());
    if (name.equals("read")) {
      return read(queue, call.get("isolation").asText());
    }
    var producer = producers.get(call.get("producer").asInt());
    switch (name) {
      case "begin" -> producer.beginTransaction();
      case "send" -> {
        String value = call.get("value").asText();
        producer.send(new ProducerRecord<>(queue.topic(), queue.partition(), null, value)).get();
      }
      case "send_offset" -> {
        var offsets = Map.of(queue, new OffsetAndMetadata(call.get("offset").asLong()));
        try (var consumer = consumer("group.id", call.get("group").asText())) {
          producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
        }
      }
      case "commit" -> producer.commitTransaction();
      case "abort" -> producer.abortTransaction();
      default -> throw new IllegalArgumentException(name);
    }
    return null;
  }

  private int open(String id, int timeoutMs) {
    var settings = settings("transactional.id", id);
    settings.put("transaction.timeout.ms", timeoutMs);
    var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    producer.initTransactions();
    producers.add(producer);
    return producers.size() - 1;
  }

  private List<String> read(TopicPartition queue, String isolation) {
    var values = new ArrayList<String>();
    try (var consumer = consumer("isolation.level", isolation)) {
      consumer.assign(List.of(queue));
      consumer.seek(queue, 0);
      long end = consumer.endOffsets(List.of(queue)).get(queue);
      while (consumer.position(queue) < end) {
        consumer.poll(Duration.ofMillis(20)).forEach(message -> values.add(message.value()));
      }
    }
    return values;
  }

  private KafkaConsumer<String, String> consumer(String name, String value) {
    var settings = settings(name, value);
    settings.put("fetch.max.wait.ms", 20);
    return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
  }

  private Map<String, Object> settings(String name, String value) {
    return new HashMap<>(
        Map.of("bootstrap.servers", address, "reconnect.backoff.max.ms", 200, name, value));
  }

  private static Throwable rootCause(Throwable error) {
    return error.getCause() == null ? error : rootCause(error.getCause());
  }
}
