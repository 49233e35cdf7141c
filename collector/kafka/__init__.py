"""Reading spans from Kafka, and writing them to it."""
