import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * A Kafka Streams application whose results don't depend on how its inputs interleave.
 * Arguments: the shop's name, which its topics begin with, then settings as name=value.
 *
 * <pre>
 * orders    order: customer
 * payments  order: amount
 * sales     order: customer amount      each payment within 5 s of its order
 * takings   customer start: count sum   of sales, in windows of 10 s
 * totals    customer: count sum         of all sales
 * </pre>
 */
public final class Shop {
  private static final Duration PAYMENT_TERM = Duration.ofSeconds(5);
  private static final Duration WINDOW = Duration.ofSeconds(10);
  private static final Duration GRACE = Duration.ofDays(1); // so that no record is ever late

  public static void main(String[] arguments) {
    var settings = new Properties();
    settings.put("application.id", arguments[0]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    settings.put("statestore.cache.max.bytes", 0); // so that every update is published
    for (String pair : List.of(arguments).subList(1, arguments.length)) {
      settings.put(pair.split("=")[0], pair.split("=")[1]);
    }
    var streams = new KafkaStreams(topology(arguments[0]), settings);
    streams.setGlobalStateRestoreListener(new RestoreReporter());
    streams.setStateListener(
        (state, before) -> {
          System.out.println("state " + state);
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    streams.start();
  }

  private static Topology topology(String shop) {
    var builder = new StreamsBuilder();
    KStream<String, String> orders = builder.stream(shop + "-orders");
    KStream<String, String> payments = builder.stream(shop + "-payments");
    var term = JoinWindows.ofTimeDifferenceAndGrace(PAYMENT_TERM, GRACE);
    var sales = orders.join(payments, (customer, amount) -> customer + " " + amount, term);
    sales.to(shop + "-sales");

    var byCustomer = sales.groupBy((order, sale) -> sale.split(" ")[0]);
    byCustomer
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
        .aggregate(() -> "0 0", Shop::add)
        .toStream()
        .map((key, tally) -> KeyValue.pair(key.key() + " " + key.window().start(), tally))
        .to(shop + "-takings");
    byCustomer.aggregate(() -> "0 0", Shop::add).toStream().to(shop + "-totals");
    return builder.build();
  }

  private static String add(String customer, String sale, String tally) {
    long count = Long.parseLong(tally.split(" ")[0]) + 1;
    long sum = Long.parseLong(tally.split(" ")[1]) + Long.parseLong(sale.split(" ")[1]);
    return count + " " + sum;
  }

  private static final class RestoreReporter implements StateRestoreListener {
    public void onRestoreStart(TopicPartition changelog, String store, long start, long end) {}

    public void onBatchRestored(TopicPartition changelog, String store, long end, long count) {}

    public void onRestoreEnd(TopicPartition changelog, String store, long count) {
      System.out.println("restored " + count + " from " + changelog);
    }
  }
}
