import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;

/** Takes a name server and two topics, and passes one message on, long enough to be compressed. */
public final class Relay {
  public static void main(String[] arguments) throws Exception {
    DefaultLitePullConsumer consumer = new DefaultLitePullConsumer("relay");
    DefaultMQProducer producer = new DefaultMQProducer("relay");
    for (var client : List.of(consumer, producer)) {
      client.setNamesrvAddr(arguments[0]);
      client.setClientIP("127.0.0.1");
    }
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.start();
    consumer.assign(consumer.fetchMessageQueues(arguments[1]));
    producer.setSendMsgTimeout(30_000);
    producer.start();
    for (MessageExt got : consumer.poll(90_000)) {
      byte[] body = new String(got.getBody()).repeat(2000).getBytes();
      Message message = new Message(arguments[2], got.getTags(), got.getKeys(), body);
      message.putUserProperty("region", got.getUserProperty("region"));
      producer.send(message);
    }
    Runtime.getRuntime().halt(0);
  }
}
