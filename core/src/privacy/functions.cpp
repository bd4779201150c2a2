#include "privacy/functions.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "base/text.hpp"

namespace jobcache {
namespace {

// clang-format off
constexpr std::string_view kGiveSecrets[] = {
    "pillar.*", "pillar_roots.read", "cache.pillar", "sdb.*", "vault.*",
    "config.get", "config.items", "config.merge", "config.option", "config.values",
    "config.dot_vals", "test.get_opts", "test.opts_pkg",
    "state.show_sls", "state.show_highstate", "state.show_lowstate", "state.show_low_sls",
    "state.orch*_show_sls", "slsutil.renderer", "jinja.load_map",
    "gpg.decrypt", "nacl.dec*", "nacl.*_decrypt*", "nacl.keygen", "boto_kms.decrypt",
    "boto_ssm.get_parameter", "boto_iam.create_access_key", "kubernetes.show_secret",
    "shadow.info", "shadow.gen_password", "random.get_str", "random.shadow_hash",
    "grains.get_or_set_hash", "auth.mk_token", "kubeadm.token_*", "swarm.swarm_tokens"};

constexpr std::string_view kRepeatJobs[] = {"runner.jobs.*", "runner.jobcache.*", "ret.get_*"};

constexpr std::string_view kCallers[] = {
    "saltutil.runner", "saltutil.wheel", "saltutil.cmd", "saltutil.cmd_iter", "publish.publish",
    "publish.runner", "publish.full_data", "runner.salt.cmd", "runner.salt.execute",
    "runner.ssh.cmd", "sudo.salt_call", "chroot.call", "docker.call"};

// By the place of the password among the arguments.
constexpr std::string_view kTakeItFirst[] = {
    "shadow.gen_password", "pdbedit.generate_nt_hash", "tomcat.passwd", "kubeadm.token_create",
    "kubeadm.token_delete", "auth.del_token", "nacl.enc", "nacl.*_encrypt"};
constexpr std::string_view kTakeItSecond[] = {
    "shadow.set_password", "shadow.verify_password", "user.add", "user.setpassword", "user.update",
    "user.enable_auto_login", "rabbitmq.add_user", "rabbitmq.ch*_password", "mysql.verify_login",
    "mongodb.user_create", "mssql.login_create", "influxdb.create_user",
    "influxdb.set_user_password", "cassandra_cql.create_user", "pdbedit.create", "pdbedit.modify",
    "drac*.change_password", "drac*.create_user", "ilo.change_password", "ilo.create_user",
    "nxos.*_password", "keychain.install", "keychain.unlock_keychain", "keystore.list",
    "keystone.user_create", "zabbix.user_create", "boto_iam.create_login_profile",
    "lxd.authenticate", "hashutil.hmac_*", "hashutil.github_signature", "random.shadow_hash",
    "system.unjoin_domain", "zookeeper.make_digest_acl", "sdb.set"};
constexpr std::string_view kTakeItThird[] = {
    "mysql.user_create", "mysql.user_chpass", "mysql.user_exists", "apache.useradd",
    "webutil.useradd", "webutil.verify", "htpasswd.useradd", "lxc.set_password", "pcs.auth",
    "system.join_domain", "ipmi.create_user", "ipmi.set_user_password", "cimc.*_user",
    "keystone.user_*password*", "keystore.add", "keystore.remove", "tls.create_pkcs12",
    "swarm.joinswarm", "vsphere.*", "bigip.*"};
constexpr std::string_view kTakeItFourth[] = {
    "chocolatey.add_source", "task.create_task", "task.edit_task", "proxy.set_*_proxy",
    "wordpress.install", "postgres.datadir_init"};
constexpr std::string_view kStoreAllButThePath[] = {"vault.write_*", "vault.patch_*"};
// clang-format on

bool is_among(std::span<const std::string_view> globs, std::string_view function) {
  // Every return is asked about, and the first letters settle nearly every glob.
  constexpr size_t kPlainStart = 3;
  if (function.size() < kPlainStart) return false;
  return std::ranges::any_of(globs, [function](std::string_view glob) {
    return std::memcmp(glob.data(), function.data(), kPlainStart) == 0 &&
           function.starts_with(glob.substr(0, glob.find('*'))) && glob_matches(glob, function);
  });
}

}  // namespace

bool hands_out_secrets(std::string_view function) { return is_among(kGiveSecrets, function); }
bool repeats_jobs(std::string_view full_name) { return is_among(kRepeatJobs, full_name); }
bool calls_another(std::string_view full_name) { return is_among(kCallers, full_name); }

std::optional<SecretArguments> secret_arguments_of(std::string_view function) {
  if (is_among(kTakeItFirst, function)) return SecretArguments{0};
  if (is_among(kTakeItSecond, function)) return SecretArguments{1};
  if (is_among(kTakeItThird, function)) return SecretArguments{2};
  if (is_among(kTakeItFourth, function)) return SecretArguments{3};
  if (is_among(kStoreAllButThePath, function)) return SecretArguments{1, true};
  return std::nullopt;
}

}  // namespace jobcache
