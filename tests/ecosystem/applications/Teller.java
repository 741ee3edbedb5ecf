import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.errors.UnknownMemberIdException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Books each transfer as a debit and a credit, with Kafka's Java client. teller.py does the same.
 * Arguments: bank, transactional id, then client settings as name=value.
 */
public final class Teller {
  private static final int ABORT_EVERY = 7; // transactions, from the first

  private final Map<String, Object> settings = new HashMap<>();
  private final String ledger;
  private final KafkaConsumer<String, String> consumer;
  private KafkaProducer<String, String> producer;

  private Teller(String bank, String name, List<String> overrides) {
    ledger = bank + "-ledger";
    settings.put("transactional.id", name);
    settings.put("group.id", bank);
    settings.put("isolation.level", "read_committed");
    settings.put("enable.auto.commit", false);
    settings.put("auto.offset.reset", "earliest");
    overrides.forEach(pair -> settings.put(pair.split("=")[0], pair.split("=")[1]));
    openProducer();
    consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    consumer.subscribe(List.of(bank + "-transfers"));
  }

  public static void main(String[] arguments) {
    new Teller(arguments[0], arguments[1], List.of(arguments).subList(2, arguments.length)).run();
  }

  private void run() {
    for (int number = 1; ; number++) {
      var transfers = collect();
      try {
        book(transfers);
        if (number % ABORT_EVERY != 1) {
          retrying(producer::commitTransaction);
          continue;
        }
      } catch (KafkaException error) {
        report(error);
      }
      abort();
      rewind();
    }
  }

  private ConsumerRecords<String, String> collect() {
    while (true) {
      var transfers = consumer.poll(Duration.ofMillis(100));
      if (!transfers.isEmpty()) {
        return transfers;
      }
    }
  }

  private void book(ConsumerRecords<String, String> transfers) {
    var member = consumer.groupMetadata();
    producer.beginTransaction();
    for (var transfer : transfers) {
      String[] fields = transfer.value().split(" "); // number, payer, payee, amount
      producer.send(new ProducerRecord<>(ledger, fields[1], fields[0] + " -" + fields[3]));
    }
    producer.flush(); // so that there is a while in which the books don't balance
    for (var transfer : transfers) {
      String[] fields = transfer.value().split(" ");
      producer.send(new ProducerRecord<>(ledger, fields[2], fields[0] + " " + fields[3]));
    }
    producer.flush();
    retrying(() -> producer.sendOffsetsToTransaction(transfers.nextOffsets(), member));
  }

  private void abort() {
    try {
      retrying(producer::abortTransaction);
    } catch (KafkaException error) {
      report(error);
      producer.close(Duration.ZERO);
      openProducer();
    }
  }

  private void rewind() {
    try {
      consumer
          .committed(consumer.assignment())
          .forEach((queue, found) -> consumer.seek(queue, found == null ? 0 : found.offset()));
    } catch (UnknownMemberIdException error) {
      report(error); // It can commit nothing until it has joined anew, which rewinds it too.
    }
  }

  private void openProducer() {
    producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    retrying(producer::initTransactions);
  }

  private static void retrying(Runnable call) {
    while (true) {
      try {
        call.run();
        return;
      } catch (TimeoutException error) {
        report(error);
      }
    }
  }

  private static void report(Throwable error) {
    while (error.getCause() != null) {
      error = error.getCause();
    }
    System.out.println("setback " + error.getClass().getSimpleName() + ": " + error.getMessage());
  }
}
