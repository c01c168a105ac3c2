# usage: ruby client.rb LANGUAGE CODE
require "bunny"
require "json"
require "securerandom"

queue = "#{ENV.fetch("SANDQ_QUEUE_PREFIX", "sandq")}.jobs"
job = { id: SecureRandom.uuid, language: ARGV.fetch(0), code: ARGV.fetch(1) }

connection = Bunny.new(ENV.fetch("SANDQ_AMQP_URL")).start
channel = connection.create_channel
channel.queue(queue, passive: true)
replies = channel.queue("", exclusive: true)
bodies = Queue.new
replies.subscribe { |_delivery, _properties, body| bodies << body }
channel.default_exchange.publish(JSON.generate(job), routing_key: queue, persistent: true,
                                                     reply_to: replies.name, correlation_id: job[:id])
result = JSON.parse(bodies.pop)
connection.close

$stdout.write(result["stdout"])
$stderr.write(result["stderr"])
warn result["error"]["message"] if result["error"]
exit result["exit_code"] || 125
