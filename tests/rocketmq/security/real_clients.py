"""Runs the programs beside this file as a user who has only the rights that the docs name."""

import subprocess
from pathlib import Path

from siltmq._broker.access.rules import Operation, Resource, allow
from tests.rocketmq.security.premises import key_of, unique
from tests.support import programs
from tests.support.apache_rocketmq import client_command
from tests.support.process import DIE_WITH_PARENT, clean_environment

CLASSIC_OUTPUT = ["consumed batch half one-way sync", "found sync", "refused"]


def application(site):
    """A topic and a key. Its groups have the topic's name."""
    topic, user = site.create_topic(unique("t")), unique("app")
    rights = [
        allow(user, each, Resource.TOPIC, topic) for each in (Operation.READ, Operation.WRITE)
    ]
    rights += [allow(user, Operation.READ, Resource.GROUP, topic)]
    rights += [allow(user, Operation.WRITE, Resource.TRANSACTIONAL_ID, topic)]
    return topic, *key_of(site.add_user(user, acls=rights))


def run_classic_java(site, home, pom, encoding):
    options = [f"-Drocketmq.serialize.type={encoding}", "-Dfile.encoding=UTF-8"]
    options += ["-Drocketmq.client.rebalance.waitInterval=500"]
    command = client_command(_classpath("java", pom), home, site.broker.rocketmq_address, *options)
    return _output([*command, "SignedClients", *application(site)], home)


def run_grpc_java(site, home):
    """In a time zone far from UTC, since it signs its local time."""
    classpath, address = (
        _classpath("java_grpc", programs.ROCKETMQ_GRPC_CLIENT),
        site.broker.rocketmq_grpc_address,
    )
    command = client_command(classpath, home, address, "-Duser.timezone=Pacific/Kiritimati")
    return _output([*command, "SignedGrpcClients", address, *application(site)], home)


def run_go(site, home):
    program = programs.require(lambda: programs.go_program(Path(__file__).with_name("go")))
    return _output(
        [*DIE_WITH_PARENT, program, site.broker.rocketmq_address, *application(site)], home
    )


def _classpath(directory, pom):
    return programs.require(
        lambda: programs.compiled_classpath(Path(__file__).with_name(directory), pom)
    )


def _output(command, home):
    environment = clean_environment(HOME=str(home))
    run = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, timeout=120, check=True
    )
    return run.stdout.splitlines()
