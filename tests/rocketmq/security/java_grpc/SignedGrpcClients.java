import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;

/** Takes an address, a topic, an access key and its secret. Prints what it consumes and is told. */
public final class SignedGrpcClients {
  private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();

  public static void main(String[] given) {
    try {
      run(configuration(given[0], given[2], given[3]), given[1]);
      run(configuration(given[0], given[2], "wrong"), given[1]);
    } catch (Throwable error) {
      while (error.getCause() != null) {
        error = error.getCause();
      }
      System.out.println("refused " + error.getClass().getSimpleName());
    }
    Runtime.getRuntime().halt(0);
  }

  private static void run(ClientConfiguration configuration, String topic) throws Exception {
    var message = PROVIDER.newMessageBuilder().setTopic(topic).setBody("sync".getBytes(UTF_8));
    var producer = PROVIDER.newProducerBuilder().setClientConfiguration(configuration);
    producer.setTopics(topic).build().send(message.build());
    var consumer =
        PROVIDER
            .newSimpleConsumerBuilder()
            .setClientConfiguration(configuration)
            .setConsumerGroup(topic)
            .setAwaitDuration(Duration.ofSeconds(30))
            .setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL))
            .build();
    var received = consumer.receive(1, Duration.ofMinutes(1)).get(0);
    consumer.ack(received);
    System.out.println("consumed " + UTF_8.decode(received.getBody()));
  }

  private static ClientConfiguration configuration(String address, String key, String secret) {
    return ClientConfiguration.newBuilder()
        .setEndpoints(address)
        .setRequestTimeout(Duration.ofSeconds(30))
        .setCredentialProvider(new StaticSessionCredentialsProvider(key, secret))
        .build();
  }
}
