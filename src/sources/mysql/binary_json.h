#pragma once

#include <string>
#include <string_view>

namespace tidegate::mysql {

// Sets `text` to what MySQL prints for a document that it has stored as `bytes`. False if they are no document.
bool json_text(std::string_view bytes, std::string& text);

}  // namespace tidegate::mysql
