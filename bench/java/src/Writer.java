/** A producer of the load's topic. */
interface Writer extends AutoCloseable {
  /** Is told how each send has ended. */
  interface Answers {
    /** `error` is null if the broker has acknowledged the message. */
    void accept(int partition, Throwable error);
  }

  /**
   * A keyed message has its number as its key. With no `partition`, that key or the client picks
   * one. The caller may change `value` afterwards.
   */
  void send(int number, Integer partition, byte[] value) throws Exception;

  /** Commits any open transaction, and waits for every answer. */
  void flush() throws Exception;

  @Override
  void close();
}
