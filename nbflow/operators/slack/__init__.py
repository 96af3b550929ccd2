"""Slack's Web API and its incoming webhooks, through slack_sdk."""
