#include "checks/copies.h"

namespace emu {
namespace {

template <typename Numbers>
void merge(Numbers& into, const Numbers& from) {
  for (size_t i = 0; i < into.size(); ++i) into[i] = std::max(into[i], from[i]);
}

}  // namespace

void Copies::start() {
  if (!group_.dispatch.kernel.chip.features.async_copies) return;
  known_.assign(group_.waves.size(), {});
  told_.clear();
  for (std::vector<Pending>& line : lines_) line.clear();
}

void Copies::finish(const Wave& wave, Ticket last) {
  if (known_.empty()) return;
  u32& known = known_[wave.index][source_of(wave, last.queue)];
  known = std::max(known, last.number);
}

void Copies::tell(const Wave& wave, i64 place, Ticket also) {
  if (lines_.empty()) return;
  Knowledge& told = told_[place];
  merge(told, known_[wave.index]);
  if (also) told[source_of(wave, also.queue)] = also.number;
}

void Copies::hear(const Wave& wave, i64 place) {
  if (const auto told = told_.find(place); told != told_.end()) merge(known_[wave.index], told->second);
}

void Copies::check(const Access& access, const LinePart& part, Ticket ticket) {
  lines_.resize((group_.dispatch.lds_bytes + kLineBytes - 1) / kLineBytes);
  std::vector<Pending>& line = lines_[part.start / kLineBytes];
  const bool writes = access.kind != Access::Read && access.kind != Access::AtomicRead;
  const u32 own = source_of(access.wave, ticket.queue);
  for (Pending& copy : line) {
    const u64 common = copy.mask & part.mask;
    if (common == 0) continue;
    const bool follows = ticket && copy.source == own;  // in one queue, copies keep their order
    if ((writes || copy.fills) && !follows && known_[access.wave.index][copy.source] < copy.number) {
      const auto [lane, offset] = access.first_among(part, common);
      const u32 owner = copy.source / kQueues;
      const std::string missing = owner == access.wave.index
                                      ? "the wait for the `"
                                      : text("a barrier that follows wave ", owner, "'s wait for the `");
      throw Fault(Status::LaunchFailure, "missing-wait", lane,
                  text("byte ", offset, " of LDS is ", writes ? "written" : "read", " before ", missing,
                       copy.instruction->name, "` that ", copy.fills ? "fills" : "reads", " it"),
                  Json().add("offset", i64(offset)).add("other_code_address", copy.instruction->address));
    }
    if (writes || (follows && !copy.fills)) copy.mask &= ~common;
  }
  std::erase_if(line, [](const Pending& copy) { return copy.mask == 0; });
  if (!ticket) return;
  if (!line.empty() && line.back().source == own && line.back().number == ticket.number) {
    line.back().mask |= part.mask;
  } else {
    line.push_back({part.mask, own, ticket.number, writes, &access.instruction});
  }
}

}  // namespace emu
