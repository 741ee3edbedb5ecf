package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// It runs by itself, after the others.
func (s *Stage) NothingAcknowledgedIsLostWhenTheBrokerIsKilled() {
	queues := createTopic(s.topic, 4)
	survivor := s.startProducer()
	var (
		acknowledged   sync.Map
		count, numbers atomic.Int32
		isDone         atomic.Bool
		senders        sync.WaitGroup
	)
	defer isDone.Store(true)
	for range queues {
		senders.Add(1)
		go func() {
			defer senders.Done()
			for !isDone.Load() {
				body := fmt.Sprint(numbers.Add(1))
				result, err := survivor.SendSync(ctx, s.message(body))
				if err != nil || result.Status != primitive.SendOK {
					time.Sleep(100 * time.Millisecond)
					continue
				}
				acknowledged.Store(body, result)
				count.Add(1)
			}
		}()
	}
	eventually(true, func() bool { return count.Load() >= 100 })
	s.ask("kill_and_restart")
	before := count.Load()
	eventually(true, func() bool { return count.Load() >= before+100 })
	isDone.Store(true)
	senders.Wait()

	reader := s.startPullConsumer(s.topic)
	eventually(nil, func() (missing []any) {
		stored := map[string]string{}
		for _, from := range queues {
			for _, got := range readQueue(reader, from) {
				stored[fmt.Sprint(from, got.QueueOffset)] = string(got.Body)
			}
		}
		acknowledged.Range(func(body, value any) bool {
			result := value.(*primitive.SendResult)
			if stored[fmt.Sprint(result.MessageQueue, result.QueueOffset)] != body {
				missing = append(missing, body)
			}
			return true
		})
		return missing
	})
}
