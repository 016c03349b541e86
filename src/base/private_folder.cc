#include "base/private_folder.h"

#include <fcntl.h>
#include <spawn.h>

#include <array>
#include <filesystem>

#include "base/children.h"
#include "base/scratch_file.h"
#include "base/text.h"

namespace tidegate {

Result<std::unique_ptr<PrivateFolder>> PrivateFolder::make() {
  std::string path = std::filesystem::absolute(temporary_folder()) / "tidegate-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) return cannot("make a folder in " + printable(temporary_folder()));
  std::unique_ptr<PrivateFolder> folder(new PrivateFolder());
  folder->path_ = path;

  // Its input ends when we do. In a session of its own, it is spared the signals that are meant for us.
  Pipe lifeline = TG_TRY(Pipe::open());
  Names words{"/bin/sh", "-c", R"(trap '' HUP INT TERM; read -r _; exec /bin/rm -rf -- "$FOLDER")", "FOLDER=" + path};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  const std::array<char*, 2> variables{words[3].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  posix_spawn_file_actions_adddup2(&actions, lifeline.reader.number(), STDIN_FILENO);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int code =
      ::posix_spawn(&folder->janitor_, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (code != 0) return cannot("start /bin/sh", code);
  folder->lifeline_ = std::move(lifeline.writer);
  return folder;
}

// The janitor tries too, and is the one to say so if it cannot.
PrivateFolder::~PrivateFolder() {
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  lifeline_ = Descriptor();
  wait_for(janitor_);
}

Result<std::string> PrivateFolder::write(const std::string& name, std::string_view bytes) const {
  std::string draft = path_ + "/.XXXXXX";
  const Descriptor file(::mkostemp(draft.data(), O_CLOEXEC));
  if (!file.is_open()) return cannot("write to " + printable(path_));
  for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    count = ::write(file.number(), bytes.data(), bytes.size());
    if (count < 0) return cannot("write to " + printable(path_));
  }
  std::string path = path_ + "/" + name;
  if (::rename(draft.c_str(), path.c_str()) != 0) return cannot("write to " + printable(path_));
  return path;
}

}  // namespace tidegate
