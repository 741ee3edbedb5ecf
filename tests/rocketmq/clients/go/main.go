// Runs scenarios with rocketmq-client-go: the exported methods of Stage. Each argument is a list
// of file.Method, with commas, to run side by side. scenario_runs.py reads the output.
package main

import (
	"bufio"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/rlog"
)

var (
	nameServer    = flag.String("name-server", "", "host:port")
	brokerAddress = flag.String("broker", "", "host:port, for creating topics")
	onSiltmq      = flag.Bool("siltmq", true, "where this counts, siltmq differs from RocketMQ")
	input         = bufio.NewScanner(os.Stdin)
	asking        sync.Mutex
)

func main() {
	flag.Parse()
	expect(*nameServer != "", "no name server")
	rlog.SetLogLevel("error")
	startSharedClients()
	for _, wave := range flag.Args() {
		var running sync.WaitGroup
		for _, scenario := range strings.Split(wave, ",") {
			running.Add(1)
			go func(scenario string) {
				defer running.Done()
				failure := base64.StdEncoding.EncodeToString([]byte(run(scenario)))
				fmt.Println("result", scenario, failure)
			}(scenario)
		}
		running.Wait()
	}
}

func run(scenario string) (failure string) {
	_, method, _ := strings.Cut(scenario, ".")
	stage := &Stage{topic: "go-" + method, group: "go-" + method + "-group"}
	defer stage.close()
	defer func() {
		if cause := recover(); cause != nil {
			failure = fmt.Sprintf("%.3000v\n%s", cause, debug.Stack())
		}
	}()
	reflect.ValueOf(stage).MethodByName(method).Call(nil)
	return ""
}

// ask has the test do something, and returns when it has.
func (s *Stage) ask(action string) {
	asking.Lock()
	defer asking.Unlock()
	fmt.Println("ask", action, s.topic)
	input.Scan()
	equal("done", input.Text())
}
