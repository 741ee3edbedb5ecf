package main

import (
	"bytes"
	"context"
	"hash/crc32"
	"math/rand"
	"strings"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func (s *Stage) AMessageKeepsAllItsFields() {
	to := createTopic(s.topic, 3)[2]
	send(to, s.message("first"))
	sent := s.message("\x00\x01\x02\xff\xc3\n").WithTag("payé").WithKeys([]string{"order-1", "客户-7"})
	sent.WithShardingKey("customer-7").WithProperty("città", `北京 "a=b", {c}\`)
	sent.Flag = -77
	before := nowMs()
	result := send(to, sent)
	after := nowMs()
	equal(*to, *result.MessageQueue)
	equal(1, result.QueueOffset)

	got := s.read(2, to)[1]
	equal(sent.Body, got.Body)
	equal(int32(crc32.ChecksumIEEE(sent.Body)&0x7fffffff), got.BodyCRC)
	equal(s.topic, got.Topic)
	equal(to.QueueId, got.Queue.QueueId)
	equal(1, got.QueueOffset)
	equal(-77, got.Flag)
	for name, value := range sent.GetProperties() {
		equal(name+"="+value, name+"="+got.GetProperty(name))
	}
	equal(result.MsgID, got.MsgId)
	equal(result.OffsetMsgID, got.OffsetMsgId)
	times := []int64{before, got.BornTimestamp, got.StoreTimestamp, after}
	expect(times[0] <= times[1] && times[1] <= times[2] && times[2] <= times[3], "times %v", times)
}

func (s *Stage) AsyncSendsAreEachToldTheirPlace() {
	to := s.createQueue()
	send(to, s.message("first"))
	type answer struct {
		body   string
		result *primitive.SendResult
		err    error
	}
	answers := make(chan answer, 200)
	for _, body := range numbered(0, 100) {
		body, sent := body, s.message(body)
		sent.Queue = to
		check(sender.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) {
			answers <- answer{body, result, err}
		}, sent))
	}
	stored := bodies(s.read(101, to))
	for range numbered(0, 100) {
		told := <-answers
		check(told.err)
		equal(told.body, stored[told.result.QueueOffset])
	}
}

func (s *Stage) OneWaySendsArrive() {
	queues := createTopic(s.topic, 2)
	roundRobin := s.startProducer()
	for _, body := range numbered(0, 100) {
		check(roundRobin.SendOneWay(ctx, s.message(body)))
	}
	equal(numbered(0, 100), sorted(bodies(s.read(100, queues...))))
}

func (s *Stage) ABatchBecomesItsMessagesInOrder() {
	to := s.createQueue()
	send(to, s.message("before"))
	var batch []*message
	for _, body := range numbered(0, 50) {
		batch = append(batch, s.message(body).WithTag("tag-"+body))
	}
	result := send(to, batch...)
	equal(1, result.QueueOffset)
	stored := s.read(51, to)[1:]
	equal(numbered(0, 50), bodies(stored))
	ids := map[string]bool{}
	for index, got := range stored {
		equal("tag-"+string(got.Body), got.GetTags())
		equal(strings.Split(result.OffsetMsgID, ",")[index], got.OffsetMsgId)
		ids[got.MsgId] = true // This client gives a batch's messages none.
	}
	equal(50, len(ids))
}

func (s *Stage) ACompressedBodyComesBack() {
	to := s.createQueue()
	sent := s.message(strings.Repeat("ZLIB ", 50_000))
	send(to, sent)
	expect(sent.Compress, "it was sent uncompressed")
	expect(bytes.Equal(sent.Body, s.read(1, to)[0].Body), "another body")
}

func (s *Stage) BodiesOf4MibArriveAndLargerOnesAreRefused() {
	to := s.createQueue()
	uncompressing := s.startProducer(producer.WithCompressMsgBodyOverHowmuch(1 << 30))
	_, err := uncompressing.SendSync(ctx, primitive.NewMessage(s.topic, make([]byte, 5<<20)))
	expect(err != nil && strings.HasPrefix(err.Error(), "CODE: 13,"), "got %v", err)
	noise := make([]byte, 4<<20)
	rand.New(rand.NewSource(1)).Read(noise)
	must(uncompressing.SendSync(ctx, primitive.NewMessage(s.topic, noise)))
	expect(bytes.Equal(noise, s.read(1, to)[0].Body), "another body")
}

func (s *Stage) ASendCreatesItsTopic() {
	roundRobin := s.startProducer()
	for _, body := range numbered(0, 12) {
		equal(primitive.SendOK, must(roundRobin.SendSync(ctx, s.message(body))).Status)
	}
	equal(4, len(queuesOf(s.topic)))
	s.start(&inbox{}).expect(numbered(0, 12)...)
}

func (s *Stage) NamespacesKeepTheirTopicsApart() {
	namespaces := []string{"red", "blue"}
	for _, namespace := range namespaces {
		createTopic(namespace+"%"+s.topic, 1)
		must(s.startProducer(producer.WithNamespace(namespace)).SendSync(ctx, s.message(namespace)))
	}
	for _, namespace := range namespaces {
		s.start(&inbox{}, consumer.WithNamespace(namespace)).expect(namespace)
	}
}

func (s *Stage) TheTraceTopicTellsWhoSentAndWhoConsumed() {
	s.createQueue()
	traces := queuesOf("RMQ_SYS_TRACE_TOPIC")
	config := &primitive.TraceConfig{Access: primitive.Local, Resolver: resolver()}
	traced := s.startProducer(producer.WithTrace(config))
	id := must(traced.SendSync(ctx, s.message("traced"))).MsgID
	s.start(&inbox{}, consumer.WithTrace(config)).expect("traced")

	auditor := &Stage{topic: traces[0].Topic, group: s.group + "-auditors"}
	defer auditor.close()
	in := auditor.start(&inbox{})
	eventually([]string{"Pub", "SubAfter", "SubBefore"}, func() (steps []string) {
		for _, step := range strings.Split(strings.Join(bodies(in.messages()), ""), "\x02") {
			if kind, rest, _ := strings.Cut(step, "\x01"); strings.Contains(rest, id) {
				steps = append(steps, kind)
			}
		}
		return sorted(steps)
	})
}
