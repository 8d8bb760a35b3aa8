// The KafkaJS driver. docs/testing.md describes the commands.
"use strict";

const { randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const process = require("node:process");
const { createInterface } = require("node:readline");
const { CompressionTypes, ConfigResourceTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };
// Short waits, so that the client is back soon after a broker restarts.
const RETRY = { initialRetryTime: 20, maxRetryTime: 50, retries: 600 };

// Producers outlive a command, and so keep their ids and sequences.
const producers = new Map();
const transactions = new Map();
let member;

function emit(name, value) {
  process.stdout.write(`${JSON.stringify({ [name]: value ?? null })}\n`);
}

function describe(error) {
  const causes = [error.cause, ...(error.errors ?? [])].filter(Boolean);
  return [`${error.type ?? error.name}: ${error.message}`, ...causes.map(describe)].join("; ");
}

// Reads the properties under librdkafka's names.
function cluster({ properties }) {
  const file = (name) => properties[name] && readFileSync(properties[name]);
  return new Kafka({
    brokers: properties["bootstrap.servers"].split(","),
    retry: RETRY,
    connectionTimeout: 30_000,
    logLevel: logLevel.WARN,
    logCreator: () => (entry) => process.stderr.write(`${JSON.stringify(entry.log)}\n`),
    ssl: properties["security.protocol"] && {
      ca: file("ssl.ca.location"),
      cert: file("ssl.certificate.location"),
      key: file("ssl.key.location"),
    },
    sasl: properties["sasl.mechanism"] && {
      mechanism: properties["sasl.mechanism"].toLowerCase(),
      username: properties["sasl.username"],
      password: properties["sasl.password"],
    },
  });
}

async function producerFor(command) {
  const { properties, idempotent = true, transactional_id, timeout_ms, instance } = command;
  const key = JSON.stringify([properties, idempotent, transactional_id, timeout_ms, instance]);
  if (!producers.has(key)) {
    const producer = cluster(command).producer({
      idempotent,
      transactionalId: transactional_id,
      transactionTimeout: timeout_ms,
      maxInFlightRequests: 1,
      createPartitioner: Partitioners.DefaultPartitioner,
      retry: { ...RETRY, retries: Number.MAX_SAFE_INTEGER },
    });
    await producer.connect();
    producers.set(key, producer);
  }
  return producers.get(key);
}

function outgoing({ headers, ...fields }) {
  const byName = {};
  for (const [name, value] of headers) {
    (byName[name] ??= []).push(value);
  }
  return { ...fields, headers: byName };
}

async function send(sender, { topic, records, codec = "none", idempotent = true }) {
  if (records.length === 0) {
    return [];
  }
  const messages = records.map(outgoing);
  const answers = await sender.send({ topic, messages, compression: CODECS[codec], acks: idempotent ? -1 : 1 });
  const next = Object.fromEntries(answers.map((answer) => [answer.partition, Number(answer.baseOffset)]));
  return records.map((record) => next[record.partition]++);
}

async function transact(command) {
  const producer = await producerFor(command);
  if (!transactions.has(producer)) {
    transactions.set(producer, await producer.transaction());
  }
  const transaction = transactions.get(producer);
  const offsets = await send(transaction, command);
  for (const { topic, partition, offset } of command.offsets) {
    const topics = [{ topic, partitions: [{ partition, offset: String(offset) }] }];
    await transaction.sendOffsets({ consumerGroupId: command.group, topics });
  }
  if (command.end !== "open") {
    await transaction[command.end]();
    transactions.delete(producer);
  }
  return offsets;
}

function received(partition, message) {
  const text = (bytes) => bytes?.toString() ?? null;
  return {
    partition,
    offset: Number(message.offset),
    key: text(message.key),
    value: text(message.value),
    headers: Object.entries(message.headers).flatMap(([name, all]) => [all].flat().map((one) => [name, text(one)])),
    timestamp: Number(message.timestamp),
    append_time: message.batchContext.timestampType === 1,
  };
}

async function subscribed(command, options, onFailure) {
  const readUncommitted = command.isolation !== "read_committed";
  const consumer = cluster(command).consumer({ maxWaitTimeInMs: 100, readUncommitted, retry: RETRY, ...options });
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || onFailure(payload.error));
  await consumer.connect();
  await consumer.subscribe({ topic: command.topic, fromBeginning: true });
  return consumer;
}

// KafkaJS reads only as a member, so each read has a group of its own.
async function consume(command) {
  const { topic, partition, offset, count } = command;
  const records = [];
  let finish, fail;
  const finished = new Promise((resolve, reject) => ([finish, fail] = [resolve, reject]));
  const consumer = await subscribed(command, { groupId: `test-${randomUUID()}` }, fail);
  const eachMessage = async (each) => {
    if (each.partition === partition && records.push(received(partition, each.message)) >= count) {
      finish();
    }
  };
  const running = consumer.run({ autoCommit: false, eachMessage });
  consumer.seek({ topic, partition, offset: String(offset) });
  try {
    await Promise.all([running, finished]);
  } finally {
    await consumer.disconnect();
  }
  return records;
}

async function join(command) {
  // It looks for a new coordinator only when its retries are spent, and it restarts.
  const retry = { ...RETRY, retries: 5 };
  const options = { groupId: command.group, sessionTimeout: command.session_ms, heartbeatInterval: 200, retry };
  const consumer = await subscribed(command, options, (error) => emit("error", describe(error)));
  member = consumer;
  let held = [];
  const hold = (topics) => {
    emit("revoked", held);
    held = Object.entries(topics).flatMap(([topic, partitions]) => partitions.map((index) => [topic, index]));
    emit("assigned", held);
  };
  consumer.on(consumer.events.REBALANCING, () => hold({}));
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => hold(payload.memberAssignment));
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ topic, partition, message }) => {
      const offset = Number(message.offset);
      if (message.value?.toString() === "commit") {
        await consumer.commitOffsets([{ topic, partition, offset: String(offset + 1) }]);
      }
      emit("read", [topic, partition, offset]);
    },
  });
}

async function administer(admin, command) {
  const { topic, partition, partitions, replicas = 1, configs = {} } = command;
  const configEntries = Object.entries(configs).map(([name, value]) => ({ name, value }));
  const resource = { type: ConfigResourceTypes.TOPIC, name: topic };
  const ours = (answers) => answers.find((answer) => answer.partition === partition);
  switch (command.command) {
    case "create_topic": {
      const topics = [{ topic, numPartitions: partitions, replicationFactor: replicas, configEntries }];
      if (!(await admin.createTopics({ topics }))) {
        throw new Error("the topic already exists");
      }
      return null;
    }
    case "delete_topic":
      return admin.deleteTopics({ topics: [topic] });
    case "list_topics": {
      const { topics } = await admin.fetchTopicMetadata();
      return Object.fromEntries(topics.map((listed) => [listed.name, listed.partitions.length]));
    }
    case "grow_topic":
      return admin.createPartitions({ topicPartitions: [{ topic, count: partitions }] });
    case "set_configs":
      await admin.alterConfigs({ resources: [{ ...resource, configEntries }] });
      return null;
    case "get_configs": {
      const { resources } = await admin.describeConfigs({ resources: [resource] });
      return Object.fromEntries(resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]));
    }
    case "find_time":
      return Number(ours(await admin.fetchTopicOffsetsByTimestamp(topic, command.timestamp)).offset);
    case "delete_records":
      // It looks for the leader in metadata that it has not loaded.
      await admin.fetchTopicOffsets(topic);
      await admin.deleteTopicRecords({ topic, partitions: [{ partition, offset: String(command.offset) }] });
      return Number(ours(await admin.fetchTopicOffsets(topic)).low);
    case "committed": {
      const [found] = await admin.fetchOffsets({ groupId: command.group, topics: [topic] });
      return Number(ours(found.partitions).offset);
    }
    default:
      throw new Error(`the driver has no command ${command.command}`);
  }
}

async function run(command) {
  switch (command.command) {
    case "produce":
      return send(await producerFor(command), command);
    case "transact":
      return transact(command);
    case "close_producers":
      await Promise.all([...producers.values()].map((producer) => producer.disconnect()));
      producers.clear();
      return transactions.clear();
    case "consume":
      return consume(command);
    case "join":
      return join(command);
    case "leave":
      await member.disconnect();
      return "left";
    default: {
      const admin = cluster(command).admin({ retry: RETRY });
      try {
        await admin.connect();
        return await administer(admin, command);
      } finally {
        await admin.disconnect();
      }
    }
  }
}

async function main() {
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      emit("result", await run(JSON.parse(line)));
    } catch (error) {
      emit("error", describe(error));
    }
  }
  process.exit();
}

main();
