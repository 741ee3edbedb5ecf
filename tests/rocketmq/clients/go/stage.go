package main

import (
	"context"
	"fmt"
	"sort"
	"sync/atomic"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

type (
	message  = primitive.Message
	received = primitive.MessageExt
	queue    = primitive.MessageQueue
)

// Stage is one scenario's topic, group and clients.
type Stage struct {
	topic, group string
	shutdowns    []func() error
}

var (
	ctx           = context.Background()
	instances     atomic.Int32
	administrator admin.Admin
	// sender sends a message to the queue that it names.
	sender rocketmq.Producer
)

func startSharedClients() {
	administrator = must(admin.NewAdmin(admin.WithResolver(resolver())))
	shared := &Stage{group: "shared-producers"}
	sender = shared.startProducer(producer.WithQueueSelector(producer.NewManualQueueSelector()))
}

func resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{*nameServer})
}

// instance gives each client its own connections, as in a process of its own.
func instance() string {
	return fmt.Sprintf("instance-%03d", instances.Add(1))
}

func (s *Stage) close() {
	for _, shutdown := range s.shutdowns {
		_ = shutdown()
	}
}

func (s *Stage) producerOptions(more ...producer.Option) []producer.Option {
	return append([]producer.Option{
		producer.WithNsResolver(resolver()),
		producer.WithGroupName(s.group),
		producer.WithInstanceName(instance()),
		producer.WithRetry(0), // A retry would hide a refusal.
	}, more...)
}

func (s *Stage) consumerOptions(more ...consumer.Option) []consumer.Option {
	return append([]consumer.Option{
		consumer.WithNsResolver(resolver()),
		consumer.WithGroupName(s.group),
		consumer.WithInstance(instance()),
		consumer.WithConsumerModel(consumer.Clustering),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}, more...)
}

func (s *Stage) startProducer(options ...producer.Option) rocketmq.Producer {
	started := must(rocketmq.NewProducer(s.producerOptions(options...)...))
	check(started.Start())
	s.shutdowns = append(s.shutdowns, started.Shutdown)
	return started
}

// createQueue creates the scenario's topic with one queue.
func (s *Stage) createQueue() *queue {
	return createTopic(s.topic, 1)[0]
}

func createTopic(topic string, count int) []*queue {
	// The client doesn't look at the answer, but the route shows how it went.
	eventually(nil, func() error {
		return administrator.CreateTopic(ctx,
			admin.WithTopicCreate(topic),
			admin.WithBrokerAddrCreate(*brokerAddress),
			admin.WithReadQueueNums(count),
			admin.WithWriteQueueNums(count))
	})
	queues := queuesOf(topic)
	equal(count, len(queues))
	return queues
}

// queuesOf waits for the topic to have a route.
func queuesOf(topic string) (queues []*queue) {
	eventually(nil, func() (err error) {
		queues, err = administrator.FetchPublishMessageQueues(ctx, topic)
		return err
	})
	return sortedQueues(queues)
}

func sortedQueues(queues []*queue) []*queue {
	sort.Slice(queues, func(i, j int) bool { return queues[i].String() < queues[j].String() })
	return queues
}

func (s *Stage) message(body string) *message {
	return primitive.NewMessage(s.topic, []byte(body))
}

func send(to *queue, messages ...*message) *primitive.SendResult {
	messages[0].Queue = to
	result := must(sender.SendSync(ctx, messages...))
	equal(primitive.SendOK, result.Status)
	return result
}

// deal sends the bodies to the queues in turn.
func deal(bodies []string, queues ...*queue) {
	for index, body := range bodies {
		to := queues[index%len(queues)]
		send(to, primitive.NewMessage(to.Topic, []byte(body)))
	}
}

// startPullConsumer returns one that is given no queues, so it pulls only when it is told to.
func (s *Stage) startPullConsumer(topic string, options ...consumer.Option) rocketmq.PullConsumer {
	none := func(string, string, []*queue, []string) []*queue { return nil }
	options = append([]consumer.Option{consumer.WithStrategy(none)}, options...)
	started := must(rocketmq.NewPullConsumer(s.consumerOptions(options...)...))
	check(started.Subscribe(topic, consumer.MessageSelector{}))
	check(started.Start())
	s.shutdowns = append(s.shutdowns, started.Shutdown)
	return started
}

// read waits for exactly so many messages. Every queue must have some, since each pull waits.
func (s *Stage) read(count int, queues ...*queue) (messages []*received) {
	reader := s.startPullConsumer(queues[0].Topic, consumer.WithGroupName(s.group+"-readers"))
	eventually(true, func() bool {
		messages = nil
		for _, from := range queues {
			messages = append(messages, readQueue(reader, from)...)
		}
		return len(messages) >= count
	})
	equal(count, len(messages))
	return messages
}

func readQueue(reader rocketmq.PullConsumer, from *queue) (messages []*received) {
	for offset := int64(0); ; {
		pulled := must(reader.PullFrom(ctx, from, offset, 32))
		messages = append(messages, pulled.GetMessageExts()...)
		if offset = pulled.NextBeginOffset; offset >= pulled.MaxOffset {
			return messages
		}
	}
}

// numbered gives bodies from first to before end, whose order as text is that of their numbers.
func numbered(first, end int) (bodies []string) {
	for number := first; number < end; number++ {
		bodies = append(bodies, fmt.Sprintf("m%05d", number))
	}
	return bodies
}

func bodies(messages []*received) (bodies []string) {
	for _, each := range messages {
		bodies = append(bodies, string(each.Body))
	}
	return bodies
}

func sorted(texts []string) []string {
	sort.Strings(texts)
	return texts
}

func nowMs() int64 {
	return time.Now().UnixMilli()
}
