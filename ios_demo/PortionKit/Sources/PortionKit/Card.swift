import Foundation

public struct PortionError: LocalizedError, Equatable {
    public let errorDescription: String?

    public init(_ reason: String) { errorDescription = reason }
}

/// Everything that an app knows about its model. It travels inside the model's file.
public struct Card: Sendable {
    public struct Output: Sendable {
        public let name: String
        public let shape: [Int]
        /// What an app acts on, such as `amount`.
        public let kind: String
        public var unit = ""
        /// The output that it belongs to, as an interval's end does to its estimate.
        public var of: String?
    }

    /// A dataset or pretrained model that went into the weights.
    public struct Source: Decodable, Sendable {
        public let name, licence, credit: String
    }

    public let imageSize: PixelSize
    public let takesFrameWidth: Bool
    public let outputs: [Output]
    public let quantities, classes, limits: [String]
    public let sources: [Source]
    public let precision: String

    public init(json: Data) throws {
        let header = try JSONDecoder().decode(Header.self, from: json)
        guard header.format_version <= 3 else { throw PortionError("The model is newer than this app. Bundle it again.") }
        guard header.kind == "dish" else { throw PortionError("This app cannot show a model of kind \"\(header.kind)\".") }
        let card = try JSONDecoder().decode(Stored.self, from: json)
        guard let image = card.inputs.first(where: { $0.name == "image" }), image.shape.count == 4 else {
            throw PortionError("The model's card lists no image input.")
        }
        imageSize = PixelSize(width: image.shape[2], height: image.shape[1])
        takesFrameWidth = card.inputs.contains { $0.name == "frame_width_cm" }
        outputs = card.outputs.map { $0.declared ?? $0.byName(means: card.means) }
        quantities = outputs.filter { $0.kind == "amount" }.map(\.name)
        classes = card.classes
        limits = card.limits
        sources = card.training_data + card.pretrained
        precision = card.exported.precision
    }

    /// The first output of this kind, or the one that belongs to the output `of`.
    public func output(_ kind: String, of: String? = nil) -> Output? {
        outputs.first { $0.kind == kind && (of == nil || $0.of == of) }
    }

    private struct Port: Decodable {
        let name: String
        let shape: [Int]
        let kind, unit, of: String?

        var declared: Output? { kind.map { Output(name: name, shape: shape, kind: $0, unit: unit ?? "", of: of) } }

        /// Formats 1 and 2 knew an output by its name alone.
        func byName(means: [String: Double]) -> Output {
            let words = name.components(separatedBy: "_")
            let ending = words[words.count - 1]
            if means[name] != nil { return Output(name: name, shape: shape, kind: "amount", unit: ending == "ml" ? "mL" : ending) }
            if let kind = ["low": "lower_bound", "high": "upper_bound"][ending] {
                return Output(name: name, shape: shape, kind: kind, of: words.dropLast().joined(separator: "_"))
            }
            return Output(name: name, shape: shape, kind: name == "mass_map" ? "amount_map" : name)
        }
    }

    private struct Header: Decodable {
        let format_version: Int
        let kind: String
    }

    private struct Stored: Decodable {
        struct Exported: Decodable { let precision: String }

        let inputs, outputs: [Port]
        let means: [String: Double]
        let classes, limits: [String]
        let training_data, pretrained: [Source]
        let exported: Exported
    }
}
