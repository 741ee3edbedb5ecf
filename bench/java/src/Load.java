import java.util.HashMap;
import java.util.Map;

/** What to send and how. Its fields mean the same as those of JavaLoad in generator.py. */
record Load(
    int messageBytes,
    int partitions,
    short replicas,
    boolean keyed,
    boolean tail,
    int producers,
    int window,
    int transactionMessages,
    Map<String, Object> clientSettings) {

  static final String TOPIC = "bench";

  /** Reads name=value arguments. A name with a dot in it is a setting of Kafka's client. */
  static Load parse(String[] arguments) {
    Map<String, String> fields = new HashMap<>();
    Map<String, Object> clientSettings = new HashMap<>();
    for (String argument : arguments) {
      String[] pair = argument.split("=", 2);
      if (pair[0].contains(".")) {
        clientSettings.put(pair[0], pair[1]);
      } else {
        fields.put(pair[0], pair[1]);
      }
    }
    return new Load(
        Integer.parseInt(fields.get("message_bytes")),
        Integer.parseInt(fields.get("partitions")),
        Short.parseShort(fields.get("replicas")),
        Boolean.parseBoolean(fields.get("keyed")),
        Boolean.parseBoolean(fields.get("tail")),
        Integer.parseInt(fields.get("producers")),
        Integer.parseInt(fields.get("window")),
        Integer.parseInt(fields.get("transaction_messages")),
        clientSettings);
  }

  boolean isTransactional() {
    return transactionMessages > 0;
  }

  Reader.Range range() {
    return new Reader.Range(TOPIC, 0, partitions);
  }
}
