// usage: client LANGUAGE CODE
package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	queue := "sandq.jobs"
	if prefix := os.Getenv("SANDQ_QUEUE_PREFIX"); prefix != "" {
		queue = prefix + ".jobs"
	}
	random := make([]byte, 16)
	_, err := rand.Read(random)
	check(err)
	id := hex.EncodeToString(random)
	job, err := json.Marshal(map[string]string{"id": id, "language": os.Args[1], "code": os.Args[2]})
	check(err)

	connection, err := amqp.Dial(os.Getenv("SANDQ_AMQP_URL"))
	check(err)
	channel, err := connection.Channel()
	check(err)
	_, err = channel.QueueDeclarePassive(queue, true, false, false, false, nil)
	check(err)
	replies, err := channel.QueueDeclare("", false, true, true, false, nil)
	check(err)
	deliveries, err := channel.Consume(replies.Name, "", true, true, false, false, nil)
	check(err)
	check(channel.PublishWithContext(context.Background(), "", queue, false, false, amqp.Publishing{
		Body: job, ReplyTo: replies.Name, CorrelationId: id, DeliveryMode: amqp.Persistent,
	}))
	reply, open := <-deliveries
	if !open {
		log.Fatal("the connection was lost")
	}
	check(connection.Close())

	result := struct {
		Stdout, Stderr string
		ExitCode       int `json:"exit_code"`
		Error          *struct{ Message string }
	}{ExitCode: 125}
	check(json.Unmarshal(reply.Body, &result))
	fmt.Print(result.Stdout)
	fmt.Fprint(os.Stderr, result.Stderr)
	if result.Error != nil {
		fmt.Fprintln(os.Stderr, result.Error.Message)
	}
	os.Exit(result.ExitCode)
}
