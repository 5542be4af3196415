# Paste this into "Create an app from a manifest". It is set up for Socket Mode. For the Events API, turn
# socket_mode_enabled off and give both sections under `settings` this key:
#   request_url: https://YOUR-HOST/webhooks/slack/webhook
display_information:
  name: Maestro
features:
  bot_user:
    display_name: maestro
    always_online: true
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
oauth_config:
  scopes:
    bot: [app_mentions:read, channels:history, chat:write, groups:history, im:history]
settings:
  socket_mode_enabled: true
  event_subscriptions:
    bot_events: [app_mention, message.channels, message.groups, message.im]
  interactivity:
    is_enabled: true
