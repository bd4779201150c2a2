{#- Makes jobcache a master's job cache. docs/installing.md describes the pillar. #}
{%- set given = pillar.get("jobcache", {}) %}
{%- set etc = given.get("config_dir", "/etc/salt") %}
{%- set command = given.get("command", "/usr/bin/jobcache") %}
{%- set jobcache = command | quote ~ " -c " ~ etc | quote %}
{%- set drop_in = (etc ~ "/master.d/jobcache.conf") | quote %}
{%- set settings = etc ~ "/master.d/jobcache-settings.conf" %}
{%- set stamp = (etc ~ "/jobcache.applied") | quote %}
{%- set fingerprint = "cksum " ~ command | quote ~ " " ~ drop_in ~ " " ~ settings | quote %}

{#- Checks the new settings, which Salt names as $0, in a copy of the configuration. #}
{%- set check %}
set -e
copy=$(mktemp -d)
trap 'rm -r "$copy"' EXIT
for name in master master.d; do
  if [ -e {{ etc | quote }}/$name ]; then cp -RL {{ etc | quote }}/$name "$copy"; fi
done
mkdir -p "$copy/master.d"
cp "$0" "$copy/master.d/jobcache-settings.conf"
{{ command | quote }} -c "$copy" salt-config > "$copy/master.d/jobcache.conf"
{{ command | quote }} -c "$copy" salt-config --check
{%- endset %}

jobcache-package:
  pkg.installed:
{%- if "source" in given %}
    - sources: [jobcache: {{ given.source | json }}]
{%- else %}
    - name: jobcache
    - version: {{ given.get("version") | json }}
{%- endif %}

jobcache-settings:
  file.managed:
    - name: {{ settings | json }}
    - contents: {{ {"jobcache": given.get("settings", {})} | yaml(False) | json }}
    - group: {{ given.get("group", "salt" if salt["group.info"]("salt") else "root") | json }}
    - mode: "0640"
    - dir_mode: "0755"
    - makedirs: True
    - show_changes: False  # A URL may hold a password.
    - check_cmd: {{ ("sh -c " ~ check | quote) | json }}
    - tmp_dir: {{ etc | json }}  # Salt would put the copy to check into the current folder.
    - require: [pkg: jobcache-package]

jobcache-drop-in:
  cmd.run:
    - name: {{ ("umask 022; new=$(" ~ jobcache ~ ' salt-config) && printf "%s\\n" "$new" > ' ~ drop_in) | json }}
    - unless: {{ (jobcache ~ " salt-config | cmp -s - " ~ drop_in) | json }}
    - require: [file: jobcache-settings]

# A healthy master reports no change. Otherwise this fails, with the findings as its output.
jobcache-doctor:
  cmd.run:
    - name: {{ (jobcache ~ " doctor") | json }}
    - unless: {{ (jobcache ~ " doctor") | json }}
    - require: [cmd: jobcache-drop-in]

# Notes what has passed the doctor, so that a restart which it held back happens in a later run.
jobcache-applied:
  cmd.run:
    - name: {{ ("umask 077; " ~ fingerprint ~ " > " ~ stamp) | json }}
    - unless: {{ (fingerprint ~ " | cmp -s - " ~ stamp) | json }}
    - require: [cmd: jobcache-doctor]

jobcache-master:
  service.running:
    - name: {{ given.get("service", "salt-master") | json }}
    - watch: [cmd: jobcache-applied]

# A console that runs must not go on with the old grants. One that is off stays so.
jobcache-console:
  service.running:
    - name: jobcache-serve
    - onlyif: [{fun: service.status, name: jobcache-serve}]
    - watch: [cmd: jobcache-applied]
