import java.io.PrintWriter;
import java.io.StringWriter;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Takes the endpoints and some methods' names, runs those side by side, and prints a line each. */
public final class Scenarios {
  private final Stage stage;

  private Scenarios(Stage stage) {
    this.stage = stage;
  }

  public static void main(String[] arguments) throws Exception {
    List<Thread> threads = new ArrayList<>();
    for (String name : List.of(arguments).subList(1, arguments.length)) {
      threads.add(new Thread(() -> System.out.println(name + "\t" + run(arguments[0], name))));
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) {
      thread.join();
    }
    Runtime.getRuntime().halt(0);
  }

  private static String run(String endpoints, String name) {
    try {
      Scenarios.class.getDeclaredMethod(name).invoke(new Scenarios(new Stage(endpoints, name)));
      return "passed";
    } catch (Throwable failure) {
      StringWriter trace = new StringWriter();
      failure.printStackTrace(new PrintWriter(trace));
      return trace.toString().replaceAll("\\s+", " ");
    }
  }

  void messagesArriveWhole() throws Exception {
    String large = "0123456789abcdef".repeat(256 << 10);
    SendReceipt receipt;
    try (Producer producer = stage.producer()) {
      var small = stage.message("small").setTag("paid").setKeys("a", "b").addProperty("é", "eu");
      receipt = producer.send(small.build());
      producer.sendAsync(stage.message(large).build()).get();
    }
    try (SimpleConsumer consumer = stage.simple()) {
      List<MessageView> got = Stage.take(consumer, 2);
      Stage.expect(true, Stage.texts(got).equals(List.of(large, "small")));
      MessageView small = got.stream().filter(m -> m.getTag().isPresent()).findAny().orElseThrow();
      Stage.expect(receipt.getMessageId(), small.getMessageId());
      Stage.expect(List.of("a", "b"), List.copyOf(small.getKeys()));
      Stage.expect(Map.of("é", "eu"), small.getProperties());
      Stage.expect(Optional.empty(), small.getMessageGroup());
    }
  }

  void manySendsAreInFlightAtOnce() throws Exception {
    Producer producer = stage.producer();
    var sends = new ArrayList<CompletableFuture<SendReceipt>>();
    for (int number = 0; number < 200; number++) {
      sends.add(producer.sendAsync(stage.message("m" + number).build()));
    }
    var sent = sends.stream().map(each -> each.join().getMessageId().toString()).sorted().toList();
    List<MessageView> got = Stage.pushed(stage.push(message -> true), sent.size());
    Stage.expect(sent, got.stream().map(each -> each.getMessageId().toString()).sorted().toList());
  }

  void filtersPickByTagAndBySql() throws Exception {
    Producer producer = stage.producer();
    for (String tag : List.of("a", "b", "c")) {
      String total = String.valueOf(tag.charAt(0) - 'a');
      producer.send(stage.message(tag).setTag(tag).addProperty("total", total).build());
    }
    var byTag = stage.simple("byTag", stage.name, new FilterExpression("a || c"));
    Stage.expect(List.of("a", "c"), Stage.texts(Stage.take(byTag, 2)));
    var sql = new FilterExpression("total > 0 AND TAGS <> 'c'", FilterExpressionType.SQL92);
    Stage.expect(List.of("b"), Stage.texts(Stage.take(stage.simple("bySql", stage.name, sql), 1)));
  }

  void aMessageComesAgainWhenItsInvisibleTimeEnds() throws Exception {
    stage.producer().send(stage.message("again").build());
    SimpleConsumer consumer = stage.simple();
    MessageView first = consumer.receive(1, Duration.ofHours(1)).get(0);
    consumer.changeInvisibleDuration(first, Duration.ofMillis(200));
    List<MessageView> again = List.of();
    while (again.isEmpty()) {
      again = consumer.receive(1, Duration.ofHours(1));
    }
    Stage.expect(2, again.get(0).getDeliveryAttempt());
    try {
      consumer.ack(first);
      throw new AssertionError("a stale receipt was taken");
    } catch (ClientException refusal) {
      Stage.expect(true, refusal.getMessage().contains("40013"));
    }
    consumer.ack(again.get(0));
    consumer.ack(again.get(0));
  }

  void aDelayedMessageComesAtItsTimeUnlessItIsRecalled() throws Exception {
    Producer producer = stage.producer();
    SimpleConsumer consumer = stage.simple();
    long due = System.currentTimeMillis() + 3000;
    var far = producer.send(stage.message("far").setDeliveryTimestamp(due + 3_600_000).build());
    producer.send(stage.message("due").setDeliveryTimestamp(due).build());
    var recalled = producer.recallMessage(stage.name, far.getRecallHandle());
    Stage.expect(far.getMessageId(), recalled.getMessageId());
    Stage.expect(List.of("due"), Stage.texts(Stage.take(consumer, 1)));
    Stage.expect(true, System.currentTimeMillis() >= due);
  }

  void transactionsEndByTheirProducerOrByACheck() throws Exception {
    CountDownLatch rolledBack = new CountDownLatch(1);
    Producer producer =
        stage.producer(
            message -> {
              if (Stage.text(message).equals("rollback later")) {
                rolledBack.countDown();
                return TransactionResolution.ROLLBACK;
              }
              boolean commits = Stage.text(message).equals("commit later");
              return commits ? TransactionResolution.COMMIT : TransactionResolution.UNKNOWN;
            });
    for (String body : List.of("rollback now", "commit now", "rollback later", "commit later")) {
      Transaction transaction = producer.beginTransaction();
      producer.send(stage.message(body).build(), transaction);
      if (body.equals("commit now")) {
        transaction.commit();
      } else if (body.equals("rollback now")) {
        transaction.rollback();
      }
    }
    Stage.expect(true, rolledBack.await(Stage.PATIENCE_SECONDS, TimeUnit.SECONDS));
    SimpleConsumer consumer = stage.simple();
    Stage.expect(List.of("commit later", "commit now"), Stage.texts(Stage.take(consumer, 2)));
    Stage.expect(List.of(), consumer.receive(32, Duration.ofMinutes(1)));
  }

  void aPushConsumerRetriesAndThenGivesUp() throws Exception {
    SendReceipt poison = stage.producer().send(stage.message("poison").build());
    List<MessageView> tries = Stage.pushed(stage.push(message -> false), 3);
    Stage.expect(List.of(1, 2, 3), tries.stream().map(MessageView::getDeliveryAttempt).toList());
    Stage.expect(poison.getMessageId(), deadLetter().getMessageId());
  }

  void aFifoGroupKeepsOrderThroughRetries() throws Exception {
    Producer producer = stage.producer();
    for (int number = 0; number < 12; number++) {
      producer.send(stage.message("" + number).setMessageGroup("order-" + number % 2).build());
    }
    List<String> even =
        Stage.pushed(stage.push(message -> !Stage.text(message).equals("4")), 14).stream()
            .filter(message -> message.getMessageGroup().orElseThrow().equals("order-0"))
            .map(Stage::text)
            .toList();
    Stage.expect(List.of("0", "2", "4", "4", "4", "6", "8", "10"), even);
    Stage.expect("4", Stage.text(deadLetter()));
  }

  void aSlowPushConsumerKeepsItsMessage() throws Exception {
    stage.producer().send(stage.message("slow").build());
    List<Integer> attempts = new CopyOnWriteArrayList<>();
    Stage.pushed(
        stage.push(
            message -> {
              attempts.add(message.getDeliveryAttempt());
              long end = System.nanoTime() + TimeUnit.SECONDS.toNanos(3);
              while (System.nanoTime() < end) {
                LockSupport.parkNanos(end - System.nanoTime());
              }
              return true;
            }),
        1);
    Stage.expect(List.of(1), attempts);
  }

  void kafkasCommittedRecordsAreReadAndNoOthers() throws Exception {
    SimpleConsumer consumer = stage.simple();
    List<MessageView> got = Stage.take(consumer, 1);
    Stage.expect(List.of("committed"), Stage.texts(got));
    Stage.expect(Optional.of("paid"), got.get(0).getTag());
    Stage.expect(Map.of("region", "eu"), got.get(0).getProperties());
    Stage.expect(List.of(), consumer.receive(32, Duration.ofMinutes(1)));
  }

  /** The test reads it with Kafka's client too. The classic client sends it back changed. */
  void theClassicClientRelaysAMessage() throws Exception {
    var sent = stage.message("ping").setTag("paid").setKeys("a", "b").addProperty("region", "eu");
    stage.producer().send(sent.setMessageGroup("order-1").build());
    var consumer = stage.simple(stage.name, "relayed", FilterExpression.SUB_ALL);
    MessageView back = Stage.take(consumer, 1).get(0);
    Stage.expect(true, Stage.text(back).equals("ping".repeat(2000)));
    Stage.expect(Optional.of("paid"), back.getTag());
    Stage.expect(List.of("a", "b"), List.copyOf(back.getKeys()));
    Stage.expect(Map.of("region", "eu"), back.getProperties());
  }

  private MessageView deadLetter() throws Exception {
    var consumer = stage.simple("undertaker", "%DLQ%" + stage.name, FilterExpression.SUB_ALL);
    return Stage.take(consumer, 1).get(0);
  }
}
