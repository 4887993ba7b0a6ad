"""usage: ops/confluent/python serialized_orders.py BROKERS TOPIC URL NAME...

Sends the named records, as the serializers of confluent-kafka write them."""

import json
import sys

from confluent_kafka import Producer
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    record_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

brokers, topic, url, *names = sys.argv[1:]
client = SchemaRegistryClient({"url": url})

ADDRESS_FILE = """
    name: "shop/address.proto" package: "shop" syntax: "proto3"
    message_type { name: "Address" field { name: "city" number: 1 type: TYPE_STRING } }
"""
ORDER_FILE = """
    name: "shop/order.proto" package: "shop" syntax: "proto3" dependency: "shop/address.proto"
    message_type { name: "Unused" }
    message_type { name: "Events" nested_type {
        name: "Order"
        field { name: "id" number: 1 type: TYPE_INT32 }
        field { name: "to" number: 2 type: TYPE_MESSAGE type_name: ".shop.Address" }
        field { name: "stops" number: 4 label: LABEL_REPEATED type_name: ".shop.Address" }
        %s
    } }
"""


def record(name, /, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


def refer(name, subject, text, kind):
    client.register_schema(subject, Schema(text, kind))
    return [SchemaReference(name, subject, 1)]


def avro(order, conf):
    address = refer("Address", "shop/address avro?", record("Address", city="string"), "AVRO")
    more = {"note": ["null", "string"]} if "note" in order else {}
    more |= {"stops": {"type": "array", "items": "Address"}} if "stops" in order else {}
    schema = Schema(record("Order", id="int", to="Address", **more), "AVRO", address)
    return AvroSerializer(client, schema, conf=conf), order


def json_schema(order, conf):
    address = refer("address.json", "address-json", '{"type": "object"}', "JSON")
    more = {"note": {"type": "string"}} if "note" in order else {}
    text = json.dumps({"title": "Order", "properties": {"to": {"$ref": "address.json"}, **more}})
    return JSONSerializer(Schema(text, "JSON", address), client, conf=conf), order


def protobuf(order, conf):
    pool = descriptor_pool.DescriptorPool()
    more = 'field { name: "note" number: 3 type: TYPE_STRING }' if "note" in order else ""
    for text in (ADDRESS_FILE, ORDER_FILE % more):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Events.Order"))
    return ProtobufSerializer(message, client, conf), message(**order)


def send(producer, name):
    """A name is a format, followed by any of -evolved, -header, -stops and -nostops."""
    kind, *traits = name.split("-")
    conf = {"subject.name.strategy": record_subject_name_strategy}
    if "header" in traits:
        conf["schema.id.serializer"] = header_schema_id_serializer
    order = {"id": 7, "to": {"city": "Köln"}, **({"note": "ring"} if "evolved" in traits else {})}
    if "stops" in traits or "nostops" in traits:
        order["stops"] = [{"city": "Bonn"}, {"city": "Ulm"}] if "stops" in traits else []
    serializer, value = {"avro": avro, "json": json_schema, "proto": protobuf}[kind](order, conf)
    key_serializer = AvroSerializer(client, record("Key", name="string"), conf=conf)
    headers = [("runfleet-run-id", name.encode())]
    key = key_serializer({"name": name}, SerializationContext(topic, MessageField.KEY, headers))
    value = serializer(value, SerializationContext(topic, MessageField.VALUE, headers))
    producer.produce(topic, value, key, partition=0, headers=headers)


producer = Producer({"bootstrap.servers": brokers})
for name in names:
    send(producer, name)
assert producer.flush(60) == 0
