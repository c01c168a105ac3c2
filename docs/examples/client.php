<?php
// usage: php client.php LANGUAGE CODE
require 'PhpAmqpLib/autoload.php'; // With Composer: vendor/autoload.php

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;

$queue = (getenv('SANDQ_QUEUE_PREFIX') ?: 'sandq') . '.jobs';
$job = ['id' => bin2hex(random_bytes(16)), 'language' => $argv[1], 'code' => $argv[2]];

$url = array_map('rawurldecode', parse_url(getenv('SANDQ_AMQP_URL')));
if ($url['scheme'] !== 'amqp') {
    throw new RuntimeException('for TLS, use AMQPSSLConnection');
}
$vhost = substr($url['path'] ?? '//', 1);
$connection = new AMQPStreamConnection(
    $url['host'], $url['port'] ?? 5672, $url['user'], $url['pass'], $vhost
);
$channel = $connection->channel();
$channel->queue_declare($queue, passive: true);
[$replies] = $channel->queue_declare('', exclusive: true);
$result = null;
$channel->basic_consume($replies, no_ack: true, callback: function ($reply) use (&$result) {
    $result = json_decode($reply->getBody(), true, flags: JSON_THROW_ON_ERROR);
});
$properties = ['reply_to' => $replies, 'correlation_id' => $job['id'], 'delivery_mode' => 2];
$channel->basic_publish(new AMQPMessage(json_encode($job), $properties), '', $queue);
while ($result === null) {
    $channel->wait();
}
$connection->close();

fwrite(STDOUT, $result['stdout']);
fwrite(STDERR, $result['stderr']);
if (isset($result['error'])) {
    fwrite(STDERR, $result['error']['message'] . "\n");
}
exit($result['exit_code'] ?? 125);
