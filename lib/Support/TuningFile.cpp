//===- TuningFile.cpp - The text of tuned schedules -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Support/TuningFile.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace vortex::tuning;

static constexpr StringLiteral kMagic = "vortex tuning, version ";
static constexpr unsigned kVersion = 1;

static constexpr std::pair<StringLiteral, std::string Entry::*> kKeys[] = {
    {"function", &Entry::function},
    {"body", &Entry::body},
    {"target", &Entry::target},
    {"chip", &Entry::chip}};

std::string Entry::print() const {
  std::string result;
  raw_string_ostream os(result);
  for (auto [key, field] : kKeys)
    os << key << ": " << this->*field << "\n";
  if (!comment.empty())
    for (StringRef part : split(comment, '\n'))
      os << "# " << part << "\n";
  for (const Choice &choice : choices)
    os << formatv("kernel {0} ({1}): {2}\n", choice.kernel, choice.kind,
                  choice.attribute);
  return result;
}

/// What a line says, without its comment. An attribute starts with `#` too, but
/// has no space after it.
static StringRef getContent(StringRef line) {
  line = line.trim();
  if (line.starts_with("#"))
    return "";
  return line.starts_with("kernel") ? line.split("# ").first.rtrim() : line;
}

/// Adds what a line says to `entry`, or says why it cannot.
static std::string parseLine(StringRef text, unsigned line, Entry &entry) {
  auto [key, value] = text.split(':');
  value = value.trim();
  for (auto [name, field] : kKeys) {
    if (key != name)
      continue;
    if (!(entry.*field).empty())
      return formatv("it has a second '{0}'", name);
    entry.*field = value.str();
    return "";
  }
  unsigned kernel = 0;
  if (!key.consume_front("kernel ") || key.consumeInteger(10, kernel) ||
      !key.consume_front(" (") || !key.consume_back(")"))
    return "expected 'function:', 'body:', 'target:', 'chip:' or "
           "'kernel N (KIND):'";
  entry.choices.push_back({kernel, key.str(), value.str(), line});
  return "";
}

/// `lines` are one paragraph, which starts at line `first`.
static void parseParagraph(ArrayRef<StringRef> lines, unsigned first,
                           File &file) {
  Entry entry;
  for (auto [offset, text] : enumerate(lines)) {
    StringRef content = getContent(text);
    if (content.empty())
      continue;
    unsigned line = first + offset;
    entry.line = entry.line ? entry.line : line;
    std::string reason = parseLine(content, line, entry);
    if (!reason.empty())
      return file.damage.push_back({line, reason});
  }
  if (!entry.line)
    return;
  for (auto [key, field] : kKeys)
    if ((entry.*field).empty())
      return file.damage.push_back(
          {entry.line, formatv("it has no '{0}'", key)});
  entry.text = StringRef(lines.front().begin(),
                         lines.back().end() - lines.front().begin());
  file.entries.push_back(std::move(entry));
}

Expected<File> File::parse(StringRef text) {
  auto isBlank = [](StringRef part) { return part.trim().empty(); };
  text.consume_front("\xEF\xBB\xBF");
  File file;
  if (isBlank(text))
    return file;
  SmallVector<StringRef> lines(split(text, '\n'));
  StringRef heading = lines.front().trim();
  unsigned version = 0;
  if (!heading.consume_front(kMagic) || heading.getAsInteger(10, version))
    return createStringError("expected '" + kMagic + Twine(kVersion) +
                             "' on the first line");
  if (version != kVersion)
    return createStringError("it has version " + Twine(version) +
                             ", but this Vortex reads version " +
                             Twine(kVersion));
  for (size_t i = 1; i < lines.size(); ++i) {
    ArrayRef<StringRef> paragraph =
        ArrayRef(lines).drop_front(i).take_until(isBlank);
    parseParagraph(paragraph, i + 1, file);
    i += paragraph.size();
  }
  return file;
}

std::string vortex::tuning::printFile(ArrayRef<Entry> entries) {
  std::string text = (kMagic + Twine(kVersion) + "\n").str();
  for (const Entry &entry : entries)
    text += "\n" + entry.print();
  return text;
}

Expected<std::string> vortex::tuning::insertEntry(StringRef text,
                                                  const Entry &entry) {
  Expected<File> file = File::parse(text);
  if (!file)
    return file.takeError();
  std::string result;
  for (const Entry &old : file->entries) {
    if (!old.hasSameKey(entry))
      continue;
    result += text.take_front(old.text.begin() - text.begin());
    text = text.drop_front(old.text.end() - text.begin()).ltrim();
  }
  result += text;
  StringRef kept = StringRef(result).rtrim();
  if (!kept.contains(kMagic))
    return printFile(entry);
  return (kept + "\n\n" + entry.print()).str();
}
