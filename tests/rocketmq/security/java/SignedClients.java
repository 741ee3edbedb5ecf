import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.TreeSet;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Takes a topic, an access key and its secret. Prints what it has consumed, found and been told. */
@SuppressWarnings("deprecation")
public final class SignedClients {
  private static String topic;

  public static void main(String[] given) {
    try {
      topic = given[0];
      run(new AclClientRPCHook(new SessionCredentials(given[1], given[2])));
      tryToSend(new AclClientRPCHook(new SessionCredentials(given[1], "wrong")));
    } catch (Throwable error) {
      error.printStackTrace(System.out);
    }
    Runtime.getRuntime().halt(0);
  }

  private static void run(AclClientRPCHook hook) throws Exception {
    var producer = configured(new TransactionMQProducer(topic, hook), "producer");
    producer.setSendMsgTimeout(30_000);
    producer.setTransactionListener(new CommitsWhenAsked());
    producer.start();
    producer.send(message("sync"));
    producer.sendOneway(message("one-way"));
    producer.send(List.of(message("batch")));
    var half = message("half");
    half.putUserProperty("größe", "é\"\\");
    half.getProperties().put("CHECK_IMMUNITY_TIME_IN_SECONDS", "0");
    producer.sendMessageInTransaction(half, null);

    var seen = new LinkedBlockingQueue<String>();
    var strategy = new AllocateMessageQueueAveragely();
    var consumer = configured(new DefaultMQPushConsumer(topic, hook, strategy), "consumer");
    consumer.setHeartbeatBrokerInterval(500);
    consumer.setPollNameServerInterval(500);
    consumer.setPullTimeDelayMillsWhenException(100);
    consumer.subscribe(topic, "*");
    consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
      String body = new String(messages.get(0).getBody(), UTF_8);
      if (body.equals("sync") && messages.get(0).getReconsumeTimes() == 0) {
        return ConsumeConcurrentlyStatus.RECONSUME_LATER;
      }
      seen.add(body);
      return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
    var bodies = new TreeSet<String>();
    while (bodies.size() < 4) {
      bodies.add(seen.poll(60, TimeUnit.SECONDS));
    }
    System.out.println("consumed " + String.join(" ", bodies));
    var found = producer.queryMessage(topic, "sync", 9, 0, Long.MAX_VALUE).getMessageList();
    System.out.println("found " + new String(found.get(0).getBody(), UTF_8));
  }

  private static void tryToSend(AclClientRPCHook hook) throws Exception {
    var forger = configured(new DefaultMQProducer("forgers", hook), "forger");
    forger.start();
    try {
      forger.send(message("forged"), new MessageQueue(topic, "siltmq", 0));
    } catch (MQClientException refusal) {
      System.out.println("refused");
    }
  }

  private static Message message(String body) {
    return new Message(topic, "tag", body, body.getBytes(UTF_8));
  }

  private static <C extends ClientConfig> C configured(C client, String name) {
    client.setClientIP("127.0.0.1");
    client.setInstanceName(name);
    client.setMqClientApiTimeout(30_000);
    return client;
  }

  private static final class CommitsWhenAsked implements TransactionListener {
    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
      return LocalTransactionState.UNKNOW;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
      return LocalTransactionState.COMMIT_MESSAGE;
    }
  }
}
