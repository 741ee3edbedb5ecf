import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;

/**
 * The load generator. Its arguments describe a Load; each line of input is a command for one
 * broker, answered by a line of JSON. One JVM drives both sides, so it's equally warm for both.
 *
 * <p>It is compiled together with kafka/ or rocketmq/, each of which has a Client.
 */
public final class Generator {
  private final Load load;
  private final BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
  private final Map<String, Session> sessions = new HashMap<>();

  private Generator(Load load) {
    this.load = load;
  }

  public static void main(String[] arguments) {
    try {
      var generator = new Generator(Load.parse(arguments));
      var json = new ObjectMapper();
      for (String line; (line = generator.input.readLine()) != null; ) {
        System.out.println(json.writeValueAsString(generator.obey(line.split(" "))));
      }
      System.exit(0);
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1); // a tail consumer may still be running
    }
  }

  private Map<String, Number> obey(String[] words) throws Exception {
    if (!sessions.containsKey(words[1])) {
      sessions.put(words[1], new Session(load, words[1]));
    }
    Session session = sessions.get(words[1]);
    switch (words[0]) {
      case "create" -> session.createTopic();
      case "verify" -> session.verify();
      case "close" -> sessions.remove(words[1]).close();
      case "stop" -> {} // its arrival has ended a paced round
      case "produce" -> {
        return session.produce(
            Double.parseDouble(words[2]),
            Long.parseLong(words[3]),
            Integer.parseInt(words[4]),
            input::ready);
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return Map.of();
  }
}
