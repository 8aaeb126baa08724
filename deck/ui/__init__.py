"""The reviewer's surface."""
