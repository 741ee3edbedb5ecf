// Takes an address, a topic, an access key and its secret. Prints what it consumes and is told.
package main

import (
	"context"
	"fmt"
	"os"
	"sort"
	"strings"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

var (
	ctx      = context.Background()
	resolver = primitive.NewPassthroughResolver(os.Args[1:2])
	topic    = os.Args[2]
)

func main() {
	rlog.SetLogLevel("fatal")
	// This client leaves its token out of the signature.
	key := primitive.Credentials{AccessKey: os.Args[3], SecretKey: os.Args[4], SecurityToken: "t"}
	sender := startProducer("producer", key)
	must(sender.SendSync(ctx, message("sync")))
	check(sender.SendOneWay(ctx, message("one-way")))
	fmt.Println("consumed", strings.Join(consume(key, 2), " "))

	key.SecretKey = "wrong"
	if _, err := startProducer("forger", key).SendSync(ctx, message("forged")); err != nil {
		fmt.Println("refused")
	}
}

func startProducer(name string, key primitive.Credentials) rocketmq.Producer {
	started := must(rocketmq.NewProducer(
		producer.WithNsResolver(resolver),
		producer.WithGroupName(name),
		producer.WithInstanceName(name),
		producer.WithCredentials(key)))
	check(started.Start())
	return started
}

func consume(key primitive.Credentials, count int) (bodies []string) {
	seen := make(chan string, count)
	reader := must(rocketmq.NewPushConsumer(
		consumer.WithNsResolver(resolver),
		consumer.WithGroupName(topic),
		consumer.WithInstance("consumer"),
		consumer.WithCredentials(key)))
	check(reader.Subscribe(topic, consumer.MessageSelector{},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			seen <- string(messages[0].Body)
			return consumer.ConsumeSuccess, nil
		}))
	check(reader.Start())
	for len(bodies) < count {
		bodies = append(bodies, <-seen)
	}
	sort.Strings(bodies)
	return bodies
}

func message(body string) *primitive.Message {
	return primitive.NewMessage(topic, []byte(body))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
