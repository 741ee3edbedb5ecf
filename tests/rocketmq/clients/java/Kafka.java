import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.Set;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** The other side of these is in kafka_side.py. */
public final class Kafka {
  public static void aKafkaClientsRecordsAreRead(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Scenarios.ask("write_records", stage.topic);
    var consumer = stage.pushConsumer();
    consumer.subscribe(stage.topic, "paid");
    new Inbox(consumer).expect(List.of("full"));

    var stored = Stage.read(queue, 5);
    Expect.equal(List.of("full", "gzip", "snappy", "lz4", "zstd"), Stage.bodies(stored));
    var full = stored.get(0);
    Expect.equal("paid", full.getTags());
    Expect.equal("order-1 alice", full.getKeys());
    Expect.equal("Zürich", full.getUserProperty("city"));
    Expect.equal("customer-7", full.getProperty("__SHARDINGKEY"));
    var ids = stored.stream().map(MessageExt::getMsgId).toList();
    Expect.equal(5, Set.copyOf(ids).size());
    Expect.equal(ids, Stage.read(queue, 5).stream().map(MessageExt::getMsgId).toList());
  }

  public static void aKafkaClientReadsWhatWasSent(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var message = new Message(stage.topic, "paid", "order-1 alice", "full".getBytes(UTF_8));
    message.putUserProperty("city", "Zürich");
    message.putUserProperty("__SHARDINGKEY", "customer-7");
    Stage.send(message, queue);
    Sending.sendInEachCompression(stage, queue);
    Scenarios.ask("check_records", stage.topic);
  }

  public static void aKafkaTransactionIsSeenOnlyOnceCommitted(Stage stage) throws Exception {
    var queue = stage.createQueue();
    var inbox = new Inbox(stage.pushConsumer());
    Scenarios.ask("commit_abort_and_leave_open", stage.topic);
    Stage.send(stage.message("behind"), queue);
    inbox.expect(List.of("committed", "plain"));
    Expect.equal(List.of("committed", "plain"), Stage.bodies(Stage.read(List.of(queue))));
    Scenarios.ask("commit", stage.topic);
    inbox.expect(List.of("committed", "plain", "open", "behind"));
  }

  public static void aNewGroupCanStartAtTheEndOfATrimmedQueue(Stage stage) throws Exception {
    var queue = stage.createQueue();
    Stage.send(Stage.numbered(0, 5), List.of(queue));
    Scenarios.ask("delete_two_records", stage.topic);
    var consumer = stage.pushConsumer();
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET);
    Consuming.expectStartAtFive(stage, consumer, queue, 5);
  }

  public static void aNewGroupCanStartAtWhatIsLeftOfATrimmedQueue(Stage stage) throws Exception {
    Stage.send(Stage.numbered(0, 5), List.of(stage.createQueue()));
    Scenarios.ask("delete_two_records", stage.topic);
    var consumer = stage.pushConsumer();
    var inbox = new Inbox(consumer);
    // Version 4 takes 10 s over an offset that is gone, and then waits for a rebalance.
    Expect.eventually(Stage.numbered(2, 5), () -> {
      consumer.resume();
      return Stage.sortedBodies(inbox.messages);
    });
  }

  public static void kafkasToolsSeeAGroupsOffsets(Stage stage) throws Exception {
    var queues = Stage.createTopic(stage.topic, 2);
    Stage.send(Stage.numbered(0, 6), queues);
    var inbox = new Inbox(stage.pushConsumer());
    inbox.expect(Stage.numbered(0, 6));
    inbox.shutDownAt(queues, 3);
    Scenarios.ask("check_offsets", stage.topic);
  }
}
